"""Times each interface that users call, on a small input and on one ten times larger.

    python -m benchmarks.interfaces WORK [RECORDING...]

The inputs are two simulated robots that circle one hall, kept in WORK. Each row is a whole process,
start-up included. Any RECORDINGs are timed together under `mr-slam run`, as the median of five.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from benchmarks.runs import MR_SLAM
from benchmarks.tables import print_table
from benchmarks.usage import Measured, Usage

ROOT = Path(__file__).resolve().parent.parent
SIZES_S, SEED = (15, 150), 77
# Two programs that use the API. Their arguments are a results folder, and a count of repeats.
LOAD = """
import sys, pathlib
from mr_slam_descriptors.api import *
server = Server(Store(pathlib.Path(sys.argv[1], "map.db")))
"""
REPORT = f"""{LOAD}
for _ in range(int(sys.argv[2])): write_results(pathlib.Path(sys.argv[1]), server)
"""


def write_inputs(folder: Path, seconds: int, robot: int) -> None:
    """Write one simulated robot's recording as a folder, an MCAP bag and a ROS 1 bag."""
    from mr_slam_descriptors.simulation.motion import Flight
    from mr_slam_descriptors.simulation.recorder import record
    from mr_slam_descriptors.simulation.sensing import Simulation, simulated_rig
    from mr_slam_descriptors.simulation.world import World

    sys.path.append(str(ROOT / "test"))
    write_bag, recording = import_module("bags").write_bag, folder / f"r{robot}"
    if not recording.with_suffix(".bag").exists():
        flight = Flight(SEED + robot, start_rad=robot)
        record(
            recording, Simulation(World.generate(SEED), flight, simulated_rig(1), seconds, robot)
        )
        write_bag(recording, folder / f"mcap{robot}", "mcap")
        write_bag(recording, recording.with_suffix(".bag"))


def commands(folder: Path, out: Path) -> dict[str, Sequence[object]]:
    run = [*MR_SLAM, "run", "--out", out, "--overwrite"]
    bags = [*run, "--calibration", folder / "r0"]
    folders = [folder / "r0", folder / "r1"]
    return {
        "`run`, one folder": [*run, folders[0]],
        "`run`, two ROS 1 bags": [*bags, folder / "r0.bag", folder / "r1.bag"],
        "`run`, two MCAP bags": [*bags, folder / "mcap0", folder / "mcap1"],
        "`run`, two folders": [*run, *folders],
        "`evaluate`": [*MR_SLAM, "evaluate", out, *folders],
        "`check`, one folder": [*MR_SLAM, "check", folders[0]],
        "The API's example": [sys.executable, ROOT / "examples/build_map.py", *folders],
        "Loading the saved map": [sys.executable, "-c", LOAD, out],
        "The same, and ten times all results with the report": [
            sys.executable,
            "-c",
            REPORT,
            out,
            10,
        ],
    }


def cells(used: Usage) -> list[str]:
    return [f"{used.wall_s:.2f}", f"{used.cpu_s / used.wall_s:.1f}", f"{used.peak_mb:.0f}"]


def rows(work: Path, out: Path) -> Iterator[list[object]]:
    small, large = (commands(work / str(seconds), out / str(seconds)) for seconds in SIZES_S)
    for name in small:
        used = [Measured(each[name]).wait() for each in (small, large)]
        yield [name, *cells(used[0]), *cells(used[1]), f"{used[1].wall_s / used[0].wall_s:.1f}"]


def median_of_five(command: Sequence[object]) -> Usage:
    return sorted((Measured(command).wait() for _ in range(5)), key=lambda used: used.wall_s)[2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("recordings", nargs="*", type=Path, metavar="RECORDING")
    options = parser.parse_args()
    # Other processes write the inputs, because a timed child's peak memory includes this one's.
    with ProcessPoolExecutor() as pool:
        jobs = [(options.work / str(size), size, robot) for size in SIZES_S for robot in range(2)]
        list(pool.map(write_inputs, *zip(*jobs, strict=True)))
    with tempfile.TemporaryDirectory() as out:
        timed: dict[str, Sequence[object]] = {"`mr-slam --help`": [*MR_SLAM, "--help"]}
        if options.recordings:
            run = [*MR_SLAM, "run", *options.recordings, "--out", out, "--overwrite"]
            timed["`mr-slam run`, with the report"] = run
        columns = ["s", "Cores", "MB"]
        print_table(
            ["Command", *columns], ([k, *cells(median_of_five(v))] for k, v in timed.items())
        )
        sized = [f"{seconds} s: {column}" for seconds in SIZES_S for column in columns]
        print_table(["Interface", *sized, "Growth"], rows(options.work, Path(out)))


if __name__ == "__main__":
    main()
