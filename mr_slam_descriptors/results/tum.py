"""Writes trajectories in the TUM format: seconds, x y z, qx qy qz qw."""

from itertools import count
from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import as_input_error
from mr_slam_descriptors.numerics.geometry import Trajectory, to_row
from mr_slam_descriptors.results.naming import TumFileName, odometry_file, parse_tum_file
from mr_slam_descriptors.results.output import back_up


def tum_text(trajectory: Trajectory) -> str:
    """Return a trajectory as the text of a TUM file."""
    return "".join(map(_tum_line, trajectory.stamps_ns.tolist(), to_row(trajectory.poses)))


class OdometryFile:
    """A robot's odometry file, which is written pose by pose so that a crash loses none.

    A robot that starts again has a new odometry frame, so it writes `<robot>.odometry.2.tum`, and
    so on. With `overwrite`, its earlier files go to a backup instead.
    """

    def __init__(self, folder: Path, robot: str, overwrite: bool = False) -> None:
        with as_input_error(folder):
            folder.mkdir(parents=True, exist_ok=True)
            if overwrite:
                own = TumFileName(robot, is_odometry=True)
                back_up(folder, [p for p in folder.iterdir() if parse_tum_file(p.name) == own])
            paths = (folder / odometry_file(robot, number) for number in count(1))
            self._path = next(p for p in paths if not p.exists() or p.stat().st_size == 0)
            self._file = self._path.open("a+", buffering=1)

    def write(self, stamp_ns: int, T_odom_imu: np.ndarray) -> None:
        with as_input_error(self._path):
            if not self._path.exists():
                self._restore()
            self._file.write(_tum_line(stamp_ns, to_row(T_odom_imu)))

    def close(self) -> None:
        with as_input_error(self._path):
            self._file.close()

    def _restore(self) -> None:
        """Copy the open file back to its path, from which it was deleted or moved."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._file as lost:
            lost.seek(0)
            self._file = self._path.open("a+", buffering=1)
            self._file.write(lost.read())


def _tum_line(stamp_ns: int, row: np.ndarray) -> str:
    """Format one pose. The stamp is split as an integer, because a float would lose digits."""
    seconds, nanoseconds = divmod(stamp_ns, 1_000_000_000)
    return f"{seconds}.{nanoseconds:09d} " + " ".join(f"{x:.6f}" for x in row.tolist()) + "\n"
