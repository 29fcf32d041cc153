"""The odometry on the real clips with each fault of real hardware, beside a peer's.

    python -m benchmarks.mishaps CLIPS WORK [KIND...] [--peer PROGRAM]

../shared/tools/mishaps.py makes the faulty copies in WORK, once. Each goes through `mr-slam run`.
A cell has the odometry's ATE in metres, and is bold if the run misses a target. PROGRAM is as
benchmarks/odometry.py describes it.
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.odometry import YARDSTICK, modes, run_peer
from benchmarks.runs import run
from benchmarks.tables import print_table
from mr_slam_descriptors.results.tum import tum_text

sys.path.append(str(YARDSTICK.parent))
sys.dont_write_bytecode = True
mishaps, score = map(importlib.import_module, ("mishaps", "score"))

CLIPS = ("MH_01", "MH_03", "MH_05", "MH_01_stereo")
MAX_ATE_M, MIN_COVERAGE, MAX_PARKED_M = 0.25, 0.85, 0.1


def faulty_copy(kind: str, clip: Path, work: Path) -> Path | None:
    """Return the copy of a clip with one fault, or None if that does not apply to the clip."""
    if kind.startswith(("stereo", "parked")) and clip.name != CLIPS[-1]:
        return None
    if not (folder := work / kind / clip.name).exists():
        mishaps.KINDS[kind](copy := mishaps.Clip(clip))
        copy.write(partial := Path(tempfile.mkdtemp(dir=work)))
        folder.parent.mkdir(exist_ok=True)
        partial.rename(folder)
    return folder


def cell(kind: str, folder: Path, tum: str, restarts: int = 0) -> str:
    """Score the text of a TUM file. A parked robot's score is the furthest that it moves."""
    poses = np.array(tum.split(), float).reshape(-1, 8)
    truth = score.read_truth(folder)
    poses = poses[(poses[:, 0] >= truth[0, 0]) & (poses[:, 0] <= truth[-1, 0])]
    if len(poses) < 3:
        return "**no start**"
    if kind.startswith("parked"):
        error_m = np.linalg.norm(poses[:, 1:4] - poses[0, 1:4], axis=1).max()
        return f"{error_m:.3f}" if error_m <= MAX_PARKED_M else f"**{error_m:.3g}**"
    error_m = score.position_error_m(poses[:, 1:4], score.true_positions(poses, truth))
    coverage = score.coverage(poses[:, 0], truth)
    flaws = [f"covers {coverage:.2f}"] * bool(coverage < MIN_COVERAGE) + ["restarts"] * (
        restarts > 0
    )
    if error_m <= MAX_ATE_M and not flaws:
        return f"{error_m:.3f}"
    return f"**{', '.join([f'{error_m:.3g}', *flaws])}**"


def ours(kind: str, folder: Path) -> str:
    with tempfile.TemporaryDirectory() as name:
        summary = run([str(folder)], out := Path(name))
        if kind == "clock_step":  # the odometry has to restart
            return "one map" if len(summary["maps"]) == 1 else f"**{len(summary['maps'])} maps**"
        tum = "".join(each.read_text() for each in out.glob("*.odometry.tum"))
        return cell(kind, folder, tum, summary["robots"][folder.name]["sessions"] - 1)


def theirs(kind: str, folder: Path, program: Path) -> str:
    if kind == "clock_step":  # it makes no map
        return ""
    trajectory, _ = run_peer(program, folder, modes(folder)[-1])
    return cell(kind, folder, tum_text(trajectory) if trajectory else "")


def row(kind: str, options: argparse.Namespace) -> list[str]:
    folders = [faulty_copy(kind, options.clips / clip, options.work) for clip in CLIPS]
    cells = [ours(kind, each) if each else "" for each in folders]
    if options.peer:
        cells += [theirs(kind, each, options.peer) if each else "" for each in folders]
    return [kind, *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, metavar="CLIPS")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("kinds", nargs="*", metavar="KIND", default=list(mishaps.KINDS))
    parser.add_argument("--peer", type=Path, metavar="PROGRAM")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    headings = ["Fault", *CLIPS, *(f"Peer: {clip}" for clip in CLIPS if options.peer)]
    print_table(headings, (row(kind, options) for kind in options.kinds))


if __name__ == "__main__":
    main()
