"""The table that closes a run."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.evaluation.results import Summary

_HEADINGS = ("Frames", "Keyframes", "Loops", "Up B/s", "Down B/s", "ms/frame")
_START_ADVICE = (
    "Odometry starts once it sees corners while it rests or accelerates. Check that the IMU is in "
    "rad/s and m/s^2, that stamps are nanoseconds, and which way round the camera's pose is"
)


def require_a_map(summary: Summary) -> None:
    if not summary.maps:
        raise InputError(f"no robot made a keyframe: {', '.join(summary.robots)}")


def print_summary(summary: Summary, folder: Path) -> None:
    scored = any(robot.ate_m is not None for robot in summary.robots.values())
    columns = (Column(heading, justify="right") for heading in _HEADINGS + ("ATE m",) * scored)
    table = Table(
        Column("Robot", overflow="fold"), *columns, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1)
    )
    for name, robot in summary.robots.items():
        counts = (robot.frames, robot.keyframes, robot.loops)
        totals = (robot.uplink_bytes, robot.downlink_bytes)
        rates = (f"{total / robot.duration_s:.0f}" if robot.duration_s else "-" for total in totals)
        errors = ["-" if robot.ate_m is None else f"{robot.ate_m:.3f}"] * scored
        table.add_row(name, *map(str, counts), *rates, f"{robot.odometry_cpu_ms:.2f}", *errors)
    Console().print(table)
    for number, (names, error_m) in enumerate(zip(summary.maps, summary.joint_ate_m, strict=True)):
        score = "" if error_m is None else f" (joint ATE {error_m:.3f} m)"
        print(f"Map {number + 1}: {', '.join(names)}{score}")
    for name, robot in summary.robots.items():
        if not robot.keyframes:
            print(f"{name} is in no map. {_START_ADVICE}")
    print(f"Results are in {folder}")
