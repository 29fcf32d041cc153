"""The output folder, and the trajectory files in it."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import InputError, blaming
from mr_slam_descriptors.geometry import to_row

SUMMARY = "summary.json"

_TRAJECTORY = re.compile(r"(?P<robot>\w+)(\.\d+|(?P<odometry>\.odometry))?\.tum")


def output_folder(given: str) -> Path:
    dated = datetime.now().astimezone().strftime("results/%Y-%m-%d_%H-%M-%S")
    return Path(given or dated).expanduser()


def claim_folder(
    folder: Path, robots: Collection[str], overwrite: bool, odometry: bool = True
) -> None:
    """Make `folder` ready for the results of `robots` or, if none are named, of any robot.

    Overwriting removes their files, and those of the run that the folder's summary describes.
    Without `odometry`, odometry files are left to the robots that write them.
    """
    with blaming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        names = {*robots, *_earlier_robots(folder)}
        for path in sorted(folder.iterdir()):
            match = _TRAJECTORY.fullmatch(path.name)
            if match and (odometry or not match["odometry"]):
                if match["robot"] in names or not (robots or overwrite):
                    _clear(path, overwrite)
            elif path.name == SUMMARY:
                _clear(path, overwrite)


def tum_line(stamp_ns: int, T: np.ndarray) -> str:
    """Seconds, x y z, qx qy qz qw. The stamp keeps every digit."""
    seconds, nanoseconds = divmod(stamp_ns, 1_000_000_000)
    return f"{seconds}.{nanoseconds:09d} " + " ".join(f"{x:.6f}" for x in to_row(T)) + "\n"


class OdometryFile:
    """Written as the poses come, so that whatever stops the run, they are kept."""

    def __init__(self, folder: Path, robot: str, overwrite: bool = False) -> None:
        self._path = folder / f"{robot}.odometry.tum"
        with blaming(self._path):
            folder.mkdir(parents=True, exist_ok=True)
            _clear(self._path, overwrite)
            self._file = self._path.open("x", buffering=1)

    def write(self, stamp_ns: int, T_odom_imu: np.ndarray) -> None:
        with blaming(self._path):
            self._file.write(tum_line(stamp_ns, T_odom_imu))

    def close(self) -> None:
        with blaming(self._path):
            self._file.close()


def _clear(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise InputError(
            f"{path}: holds earlier results; choose another folder, or replace them with "
            "--overwrite (overwrite:=true in ROS)"
        )
    path.unlink(missing_ok=True)


def _earlier_robots(folder: Path) -> list[str]:
    with suppress(OSError, ValueError, LookupError, TypeError):  # no summary, or not one of ours
        return list(json.loads((folder / SUMMARY).read_text())["robots"])
    return []
