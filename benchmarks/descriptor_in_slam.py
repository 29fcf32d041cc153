"""Measures loops, error and bytes of the whole pipeline, with the student and with BRIEF.

    python -m benchmarks.descriptor_in_slam RECORDING...

BRIEF (Calonder et al.) compares box means at 64 pairs of points, so it is one matrix and runs as
an ONNX model. It gets the student's patches, and has as many bits.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.runs import run, total
from benchmarks.tables import print_table
from mr_slam_descriptors.learning.descriptor.export import export_onnx
from mr_slam_descriptors.robot.descriptors.patches import SIDE
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.share import STUDENT

BRIEF_BITS, BOX_PX = 64, 5
UNLIMITED = 100_000  # an uplink budget, in B/s, that no robot reaches


def brief() -> torch.nn.Module:
    """Build BRIEF as one linear layer, whose outputs are differences of box sums.

    The boxes' centres are Gaussian about the patch's centre, with a deviation of a fifth of its
    side.
    """
    points = np.random.default_rng(0).normal(SIDE / 2, SIDE / 5, (2, 2, BRIEF_BITS, 1))
    points = points.astype(int).clip(BOX_PX // 2, SIDE - 1 - BOX_PX // 2)
    rows, columns = np.abs(np.arange(SIDE) - points) <= BOX_PX // 2
    first, second = (rows[..., None] & columns[..., None, :]).astype(np.float32)
    tests = torch.nn.Linear(SIDE**2, BRIEF_BITS, bias=False)
    tests.weight.data = torch.from_numpy(first - second).flatten(1)
    return torch.nn.Sequential(torch.nn.Flatten(), tests)


def row(
    name: str, bits: int, model: Path, budget: int, recordings: list[str], out: Path
) -> list[object]:
    summary = run([*recordings, f"--model={model}", f"--max-uplink-bytes-per-s={budget}"], out)
    loops = sum(pair["accepted"] for pair in summary["pairs"])
    errors = ", ".join(f"{error_m:.3f}" for error_m in summary["joint_ate_m"])
    sent = total(summary, "uplink_bytes")
    sizes = (f"{sent / total(summary, per):.0f}" for per in ("keyframes", "duration_s"))
    return [name, bits, budget, len(summary["maps"]), loops, errors, *sizes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", metavar="RECORDING")
    recordings = parser.parse_args().recordings
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        export_onnx(brief(), folder / "brief.onnx")
        peers = ("Student", 64, STUDENT), ("BRIEF", BRIEF_BITS, folder / "brief.onnx")
        rows = [
            row(*peer, budget, recordings, folder / f"{peer[0]}{budget}")
            for budget in (UNLIMITED, Settings().max_uplink_bytes_per_s)
            for peer in peers
        ]
    headings = ["Descriptor", "Bits", "Budget, B/s", "Maps", "Loops", "Joint ATE, m"]
    print_table([*headings, "Bytes per keyframe", "Uplink, B/s"], rows)


if __name__ == "__main__":
    main()
