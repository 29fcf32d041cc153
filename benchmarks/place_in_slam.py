"""Measures what place codes cost a robot, and the loops that they add if a recording is darkened.

    python -m benchmarks.place_in_slam REFERENCE.onnx QUERY.onnx DARKENED RECORDING...

The first recording is darkened, and its robot gets the query stream. At each level, the light falls
off from a lamp at the camera, and the sensor's shot and read noise are added.
"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.runs import run, total
from benchmarks.tables import print_table
from mr_slam_descriptors.recordings.images import read_grey
from mr_slam_descriptors.recordings.rig_files import asl_root

LIGHT_SHARES = (1.0, 0.02, 0.005)
_FULL_WELL, _READ_NOISE, _GAMMA = 10_000, 3.0, 2.2  # electrons, electrons, of the response


def darken(source: Path, copy: Path, share: float) -> Path:
    """Copy a recording with only a share of its light, and return the copy's path.

    The simulated camera's gain makes up for half of the loss, in stops.
    """
    shutil.copytree(asl_root(source), copy, copy_function=shutil.copyfile)
    if share >= 1:
        return copy
    rng = np.random.default_rng(0)
    for path in sorted(copy.glob("cam?/data/*")):
        image = read_grey(path)
        y, x = np.indices(image.shape) / np.reshape(image.shape, (2, 1, 1)) - 0.5
        electrons = _FULL_WELL * share * (image / 255) ** _GAMMA / (1 + 6 * (x * x + y * y))
        electrons += np.sqrt(electrons + _READ_NOISE**2) * rng.standard_normal(image.shape)
        light = (electrons / (_FULL_WELL * share**0.5)).clip(0, 1)
        cv2.imwrite(str(path), np.rint(255 * light ** (1 / _GAMMA)).astype(np.uint8))
    return copy


def rows(models: list[Path], recordings: list[Path], work: Path) -> Iterator[list[object]]:
    name = recordings[0].name
    coded = ["--place-model", f"{models[0]},{name}={models[1]}"]
    for share in LIGHT_SHARES:
        dark = darken(recordings[0], work / str(share) / name, share)
        for options in ([], coded):
            out = dark.parent / ("with_codes" if options else "without_codes")
            summary = run([*map(str, [dark, *recordings[1:]]), *options], out)
            robots, seconds = summary["robots"].values(), total(summary, "duration_s")
            others = [p for p in summary["pairs"] if p["robots"].count(name) == 1]
            yield [
                f"{share:g}",
                "yes" if options else "no",
                len(summary["maps"]),
                sum(pair["accepted"] for pair in others),
                ", ".join(f"{error_m:.3f}" for error_m in summary["joint_ate_m"] if error_m),
                f"{sum(r['uplink_bytes_by_content']['place_codes'] for r in robots) / seconds:.0f}",
                f"{100 * sum(r['cpu_s']['keyframes'] for r in robots) / seconds:.1f}",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs=2, type=Path, metavar="MODEL.onnx")
    parser.add_argument("recordings", nargs="+", type=Path, metavar="RECORDING")
    options = parser.parse_args()
    headings = ["Light", "Place codes", "Maps", "Loops of the darkened", "Joint ATE, m"]
    headings += ["Codes, B/s", "Keyframes' CPU, % of a core"]
    with tempfile.TemporaryDirectory() as work:
        print_table(headings, rows(options.models, options.recordings, Path(work)))


if __name__ == "__main__":
    main()
