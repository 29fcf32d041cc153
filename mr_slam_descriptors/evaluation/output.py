"""The output folder, and the trajectory files in it."""

import re
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import InputError, blaming
from mr_slam_descriptors.geometry import to_row

SUMMARY = "summary.json"


def dated_folder() -> Path:
    return Path("results") / datetime.now().astimezone().strftime("%Y-%m-%d_%H-%M-%S")


def claim_folder(folder: Path, robots: Iterable[str], overwrite: bool) -> None:
    """Make `folder` ready for these robots' results. Files of any other name are left alone."""
    ours = re.compile(rf"{re.escape(SUMMARY)}|({'|'.join(robots)})(\.odometry|\.\d+)?\.tum")
    with blaming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for path in sorted(path for path in folder.iterdir() if ours.fullmatch(path.name)):
            if not overwrite:
                raise InputError(
                    f"{path}: holds earlier results; choose another folder, or replace them with "
                    "--overwrite (overwrite:=true in ROS)"
                )
            path.unlink()


def tum_line(stamp_ns: int, T: np.ndarray) -> str:
    """Seconds, x y z, qx qy qz qw. The stamp keeps every digit."""
    seconds, nanoseconds = divmod(stamp_ns, 1_000_000_000)
    return f"{seconds}.{nanoseconds:09d} " + " ".join(f"{x:.6f}" for x in to_row(T)) + "\n"


class OdometryFile:
    """Written as the poses come, so that whatever stops the run, they are kept."""

    def __init__(self, folder: Path, robot: str) -> None:
        self._path = folder / f"{robot}.odometry.tum"
        with blaming(self._path):
            folder.mkdir(parents=True, exist_ok=True)
            self._file = self._path.open("x", buffering=1)

    def write(self, stamp_ns: int, T_odom_imu: np.ndarray) -> None:
        with blaming(self._path):
            self._file.write(tum_line(stamp_ns, T_odom_imu))

    def close(self) -> None:
        with blaming(self._path):
            self._file.close()
