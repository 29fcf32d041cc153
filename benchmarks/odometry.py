"""Error and CPU time of odometry alone, on one thread, beside a peer's.

    python -m benchmarks.odometry RECORDING... [--peer PROGRAM]

Each ASL folder runs in mono and, if it has two cameras, in stereo. Times leave out image decoding,
and are those of the frames that have a pose. The stages' times are spread over all frames.
PROGRAM is called as `PROGRAM FOLDER mono|stereo OUT.tum`, and its last line is JSON with
`cpu_ms_per_posed_frame`. Without it, OpenVINS's time is estimated by ../shared/tools/yardstick.py.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.tables import print_table
from mr_slam_descriptors.numerics.geometry import Trajectory, from_row
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.recordings.truth import read_truths
from mr_slam_descriptors.results.error import ate_m
from mr_slam_descriptors.robot.intake import Intake
from mr_slam_descriptors.robot.odometry.filter import Filter
from mr_slam_descriptors.robot.odometry.initialiser import Initialiser
from mr_slam_descriptors.robot.odometry.odometry import Odometry
from mr_slam_descriptors.robot.odometry.tracker import Tracker
from mr_slam_descriptors.runtime.process import limit_library_threads
from mr_slam_descriptors.settings import Settings

YARDSTICK = Path(__file__).resolve().parents[2] / "shared" / "tools" / "yardstick.py"
STAGES = {
    "frame": (Odometry, "process"),
    "follow": (Tracker, "track"),
    "detect, stereo": (Tracker, "observe"),
    "start": (Initialiser, "add_frame"),
    "predict": (Filter, "predict"),
    "slide": (Filter, "add_clone"),
    "update": (sys.modules[Odometry.__module__], "update"),
}
FIRST_FRAME = """
import sys, pathlib
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.settings import Settings
recording = open_recording(pathlib.Path(sys.argv[1]), Settings())
robot, measurements = Robot("r", recording.calibration.rig, Settings()), recording.read()
while not robot.statistics.frames:
    robot.add(next(measurements))
"""


def timed(function: Callable[..., Any], times_ms: list[float]) -> Callable[..., Any]:
    """Wrap a function so that each call's CPU time is appended to `times_ms`."""

    def wrapper(*arguments: Any, **options: Any) -> Any:
        start_s = time.thread_time()
        result = function(*arguments, **options)
        times_ms.append(1e3 * (time.thread_time() - start_s))
        return result

    return wrapper


def run_ours(folder: Path, mono: bool) -> tuple[Trajectory, dict[str, list[float]]]:
    """Return our odometry's trajectory, and the CPU time of every call of each stage."""
    settings, log = Settings(mono=mono), logging.getLogger(folder.name)
    recording = open_recording(folder, settings)
    odometry = Odometry(recording.calibration.rig, settings.max_tracks, log)
    intake = Intake(odometry, recording.calibration.rig, Faults(log))
    times_ms: dict[str, list[float]] = defaultdict(list)
    with ExitStack() as timers:
        for stage, (owner, name) in STAGES.items():
            timers.enter_context(
                patch.object(owner, name, timed(getattr(owner, name), times_ms[stage]))
            )
        frames = (frame for measurement in recording.read() for frame in intake.add(measurement))
        estimates = [estimate for frame in frames if (estimate := odometry.process(frame))]
    stamps_ns, poses = zip(*((each.stamp_ns, each.T_odom_imu) for each in estimates), strict=True)
    return Trajectory(np.array(stamps_ns), np.array(poses)), times_ms


def run_peer(program: Path | None, folder: Path, mode: str) -> tuple[Trajectory | None, float]:
    """Return a peer's trajectory, if any, and its time per frame. By default, estimate that."""
    if program is None:
        printed = subprocess.check_output([sys.executable, "-B", YARDSTICK, folder])
        return None, json.loads(printed)[f"openvins_{mode}_ms"]
    with tempfile.NamedTemporaryFile(suffix=".tum") as out:
        printed = subprocess.check_output(
            [program, folder, mode, out.name], stderr=subprocess.DEVNULL
        )
        rows = np.array(Path(out.name).read_text().split(), float).reshape(-1, 8)
    stamps_ns = (rows[:, 0] * 1e9).astype(np.int64)
    trajectory = Trajectory(stamps_ns, from_row(rows[:, 1:])) if len(rows) else None
    return trajectory, json.loads(printed.splitlines()[-1])["cpu_ms_per_posed_frame"]


def compare(folder: Path, mode: str, program: Path | None) -> list[str]:
    """Return the table's row for one recording in one mode."""
    ours, times_ms = run_ours(folder, mode == "mono")
    theirs, their_ms = run_peer(program, folder, mode)
    truth, frames_ms = read_truths({"": folder})[""], times_ms.pop("frame")
    errors = [f"{ate_m([(each, truth)]):.3f}" if each else "-" for each in (ours, theirs)]
    posed_ms = frames_ms[-len(ours.poses) :]
    mean_ms = np.mean(posed_ms)
    figures = [mean_ms, their_ms, mean_ms / their_ms, np.percentile(posed_ms, 99) / mean_ms]
    figures += [sum(stage_ms) / len(frames_ms) for stage_ms in times_ms.values()]
    return [folder.name, mode, *errors, *(f"{figure:.2f}" for figure in figures)]


def modes(folder: Path) -> list[str]:
    return ["mono", "stereo"][: len(open_recording(folder, Settings()).calibration.rig.cameras)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("recordings", nargs="+", type=Path, metavar="RECORDING")
    parser.add_argument("--peer", type=Path, metavar="PROGRAM")
    arguments = parser.parse_args()
    limit_library_threads()
    headings = [
        "Recording",
        "Rig",
        "ATE m",
        "Peer ATE m",
        "ms",
        "Peer ms",
        "Ratio",
        "p99/mean",
    ]
    headings += list(STAGES)[1:]
    cases = [(folder, mode) for folder in arguments.recordings for mode in modes(folder)]
    print_table(headings, (compare(*case, arguments.peer) for case in cases))
    start_s = time.perf_counter()
    subprocess.run([sys.executable, "-c", FIRST_FRAME, arguments.recordings[0]], check=True)
    print(f"\nFrom process start to the first frame: {time.perf_counter() - start_s:.2f} s")


if __name__ == "__main__":
    main()
