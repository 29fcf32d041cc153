"""The CPU time of a whole robot on large images, from their files to its keyframes' bytes.

    python -m benchmarks.whole_robot

A simulated robot flies for 20 s with 1280x720 cameras at 30 Hz. Its PNG files go through
`mr-slam run`, which times the robot's stages.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.runs import run
from benchmarks.tables import print_table
from mr_slam_descriptors.protocol.records import ROBOT_STAGES
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.recorder import record
from mr_slam_descriptors.simulation.sensing import Simulation, simulated_rig
from mr_slam_descriptors.simulation.world import World

SIZE, INTRINSICS, CAMERA_HZ = (1280, 720), np.array([800.0, 800, 640, 360]), 30


def row(name: str, *arguments: str) -> list[str]:
    with tempfile.TemporaryDirectory() as out:
        (robot,) = run(arguments, Path(out))["robots"].values()
    stages_ms = [1e3 * robot["cpu_s"][stage] / robot["frames"] for stage in ROBOT_STAGES]
    share = sum(stages_ms) * CAMERA_HZ / 1e3
    return [name, *(f"{each:.2f}" for each in stages_ms), f"{share:.0%}", f"{robot['ate_m']:.3f}"]


def main() -> None:
    rig = simulated_rig(2)
    cameras = tuple(replace(each, size=SIZE, intrinsics=INTRINSICS) for each in rig.cameras)
    flight = Simulation(
        World.generate(7), Flight(7), replace(rig, cameras=cameras), 20, 7, CAMERA_HZ
    )
    with tempfile.TemporaryDirectory() as name:
        record(folder := Path(name) / "robot", flight)
        rows = [row("mono", str(folder), "--mono"), row("stereo", str(folder))]
    print_table(["Rig", *(f"{each}, ms" for each in ROBOT_STAGES), "Of one core", "ATE, m"], rows)


if __name__ == "__main__":
    main()
