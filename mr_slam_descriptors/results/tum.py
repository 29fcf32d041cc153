"""Writes and reads the results' trajectories in the TUM format: seconds, x y z, qx qy qz qw."""

import zlib
from collections.abc import Collection
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import as_input_error
from mr_slam_descriptors.numerics.geometry import Trajectory, from_row, to_row
from mr_slam_descriptors.results.naming import (
    LIVE,
    ODOMETRY,
    TumFileName,
    parse_tum_file,
    pose_file,
    robot_of,
)
from mr_slam_descriptors.results.output import back_up


def tum_text(trajectory: Trajectory) -> str:
    """Return a trajectory as the text of a TUM file."""
    return "".join(map(_tum_line, trajectory.stamps_ns.tolist(), to_row(trajectory.poses)))


class RobotFiles:
    """A robot's odometry and live poses, written as they come so that a crash loses none.

    A robot that starts again has a new odometry frame, so it writes `<robot>.odometry.2.tum` and
    `<robot>.live.2.tum`, and so on. With `overwrite`, its earlier files go to a backup instead.
    """

    def __init__(self, folder: Path, robot: str, overwrite: bool = False) -> None:
        with as_input_error(folder):
            folder.mkdir(parents=True, exist_ok=True)
            if overwrite:
                own = TumFileName(robot, ODOMETRY), TumFileName(robot, LIVE)
                back_up(folder, [p for p in folder.iterdir() if parse_tum_file(p.name) in own])
            for number in count(1):
                paths = [folder / pose_file(robot, kind, number) for kind in (ODOMETRY, LIVE)]
                if not any(path.exists() and path.stat().st_size for path in paths):
                    break
            self._odometry, self._live = map(_PoseFile, paths)
        self._map_id = -1
        self._other_maps: dict[int, bytes] = {}  # the live poses in maps that the robot has left

    def write(
        self, stamp_ns: int, T_odom_imu: np.ndarray, map_id: int, T_map_odom: np.ndarray
    ) -> None:
        """Write one frame. The live file holds only the poses in the robot's present map."""
        self._odometry.write(_tum_line(stamp_ns, to_row(T_odom_imu)))
        self.enter_map(map_id)
        if map_id >= 0:
            self._live.write(_tum_line(stamp_ns, to_row(T_map_odom @ T_odom_imu)))

    def enter_map(self, map_id: int) -> None:
        """Make the live file that of this map. A correction may come after the last frame."""
        if map_id != self._map_id:
            self._other_maps[self._map_id] = zlib.compress(self._live.take_all().encode())
            if map_id in self._other_maps:
                self._live.write(zlib.decompress(self._other_maps.pop(map_id)).decode())
            self._map_id = map_id

    def close(self) -> None:
        self._odometry.close()
        self._live.close()


class _PoseFile:
    """An open file, which is copied back to its path if it is deleted or moved."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, path.open("a+", buffering=1)

    def write(self, text: str) -> None:
        with as_input_error(self._path):
            if not self._path.exists():
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._file as lost:
                    lost.seek(0)
                    self._file = self._path.open("a+", buffering=1)
                    self._file.write(lost.read())
            self._file.write(text)

    def take_all(self) -> str:
        """Empty the file, and return what it held."""
        self.write("")
        with as_input_error(self._path):
            self._file.seek(0)
            text = self._file.read()
            self._file.truncate(0)
        return text

    def close(self) -> None:
        with as_input_error(self._path):
            self._file.close()


class LiveFiles:
    """Reads the live poses that robots write to a folder from now on.

    An earlier run of the same recording has the same stamps, so a file counts only once it changes.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._earlier = self._times_of_change()

    def read(self, robots: Collection[str]) -> dict[str, Trajectory]:
        """Return the poses of each of these robots since it last started, if it has any."""
        changed = dict(self._times_of_change().items() - self._earlier.items())
        newest = {robot_of(path.name): path for path in sorted(changed, key=changed.__getitem__)}
        live = {}
        for robot in newest.keys() & set(robots):
            with as_input_error(newest[robot], ValueError):
                # The last line is cut off, or empty, as the robot may be writing it now.
                if lines := newest[robot].read_text().split("\n")[:-1]:
                    rows = np.loadtxt(lines, ndmin=2)
                    stamps_ns = np.rint(1e9 * rows[:, 0]).astype(np.int64)
                    live[robot] = Trajectory(stamps_ns, from_row(rows[:, 1:]))
        return live

    def _times_of_change(self) -> dict[Path, int]:
        times_ns = {}
        for path in self._folder.glob("*.tum"):
            if (name := parse_tum_file(path.name)) and name.kind == LIVE:
                with suppress(FileNotFoundError):  # a robot is moving it to a backup
                    times_ns[path] = path.stat().st_mtime_ns
        return times_ns


def _tum_line(stamp_ns: int, row: np.ndarray) -> str:
    """Format one pose. The stamp is split as an integer, because a float would lose digits."""
    seconds, nanoseconds = divmod(stamp_ns, 1_000_000_000)
    return f"{seconds}.{nanoseconds:09d} " + " ".join(f"{x:.6f}" for x in row.tolist()) + "\n"
