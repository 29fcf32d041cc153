"""The output folder, and the trajectory files in it."""

import json
import logging
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.numerics.geometry import Trajectory, to_row
from mr_slam_descriptors.server.ingest.store import holds_data, reserved

_FILES = SUMMARY, REPORT, STORE = "summary.json", "report.html", "map.db"
_PARTIAL = ".partial"  # what is being written
_JOURNAL = f"{STORE}-journal"

_TRAJECTORY = re.compile(r"(?P<robot>\w+)(?P<odometry>\.odometry)?(\.\d+)?\.tum")
_EXPORT = re.compile(r"map(\.\d+)?\.(ply|g2o)")

_log = logging.getLogger("mr_slam")


def output_folder(given: str) -> Path:
    dated = datetime.now().astimezone().strftime("results/%Y-%m-%d_%H-%M-%S")
    return Path(given or dated).expanduser()


def is_own_map(folder: Path, saved_map: Path | None) -> bool:
    return saved_map is not None and saved_map.resolve() == (folder / STORE).resolve()


def files_to_replace(
    folder: Path,
    robots: Collection[str],
    overwrite: bool,
    odometry: bool = True,
    saved_map: Path | None = None,
    inputs: Collection[str] = (),
) -> list[Path]:
    """List what is in the way of the results of `robots` or, if none are named, of any robot.

    That is their files, and those of the run that the folder's summary describes. Any such file
    is an error without `overwrite`, or if it is one of `inputs`. Without `odometry`, odometry
    files are left to the robots that write them. If `saved_map` is the folder's own, that run
    carries on, and its files are not in the way.
    """
    with as_input_error(folder):
        folder.mkdir(parents=True, exist_ok=True)
        earlier, _ = _earlier_run(folder)
        carrying_on = is_own_map(folder, saved_map)
        anyone = (saved_map or not robots) and not overwrite and not carrying_on

        def is_in_the_way(name: str) -> bool:
            if name == STORE:
                return not carrying_on and holds_data(folder / STORE)
            if not (match := _TRAJECTORY.fullmatch(name)):
                return not carrying_on and bool(name in _FILES or _EXPORT.fullmatch(name))
            if match["odometry"] and not odometry:
                return False
            if carrying_on:
                return match["robot"] in robots and bool(
                    match["odometry"] or match["robot"] not in earlier
                )
            return bool(anyone) or match["robot"] in {*robots, *earlier}

        with reserved(folder / STORE):
            names = sorted(path.name for path in folder.iterdir())
        paths = [folder / name for name in names if is_in_the_way(name)]
        for path in {p.resolve() for p in paths} & {Path(p).expanduser().resolve() for p in inputs}:
            raise InputError(f"{path}: the results would replace this input; choose another folder")
    if paths and not overwrite:
        raise InputError(
            f"{paths[0]}: holds earlier results; choose another folder, or replace them with "
            "--overwrite (overwrite:=true in ROS)"
        )
    return paths


def back_up(folder: Path, paths: Collection[Path]) -> None:
    """Move files into a new `replaced.<N>` in their folder, so no backup ever replaces another."""
    if not paths:
        return
    with as_input_error(folder):
        backup = new_subfolder(folder, "replaced")
        for path in paths:
            path.rename(backup / path.name)
    _log.warning("the results that are replaced have been moved to %s", backup)


def new_subfolder(folder: Path, stem: str) -> Path:
    numbers = count(1)
    with as_input_error(folder):
        while True:
            with suppress(FileExistsError):
                (subfolder := folder / f"{stem}.{next(numbers)}").mkdir()
                return subfolder


def move_results(source: Path, folder: Path, replaced: Collection[Path]) -> None:
    """Move finished results into `folder`, and only then remove what is left of earlier ones."""
    with as_input_error(folder):
        _, outdated = _earlier_run(folder)
        names = {path.name for path in source.iterdir()}
        (folder / _JOURNAL).unlink(missing_ok=True)  # SQLite would apply it to the new map
        for name in sorted(names, key=lambda name: name == SUMMARY):
            (source / name).replace(folder / name)
        source.rmdir()
        for path in list(folder.iterdir()):
            if (path in replaced or path.name in outdated) and path.name not in names:
                path.unlink()


def map_stem(number: int) -> str:
    return "map" if number == 1 else f"map.{number}"


def replace_results(folder: Path, files: Mapping[str, bytes]) -> None:
    """Each file is whole or as it was. Those of maps that have since merged are removed."""
    with as_input_error(folder):
        folder.mkdir(parents=True, exist_ok=True)
        _, outdated = _earlier_run(folder)
        for name, data in files.items():
            (partial := folder / _PARTIAL).write_bytes(data)
            partial.replace(folder / name)
        for path in folder.iterdir():
            if path.name in outdated and path.name not in files:
                path.unlink()


def tum_text(path: Trajectory) -> str:
    return "".join(map(_tum_line, path.stamps_ns.tolist(), to_row(path.poses)))


class OdometryFile:
    """Written as the poses come, so that whatever stops the run, they are kept.

    A robot that starts again has a new odometry frame, so it writes `<robot>.odometry.2.tum`, and
    so on. With `overwrite`, its earlier files go to a backup instead.
    """

    def __init__(self, folder: Path, robot: str, overwrite: bool = False) -> None:
        suffixes = (f".{number}" if number > 1 else "" for number in count(1))
        paths = (folder / f"{robot}.odometry{suffix}.tum" for suffix in suffixes)
        with as_input_error(folder):
            folder.mkdir(parents=True, exist_ok=True)
            if overwrite:
                found = folder.glob(f"{robot}.odometry*.tum")
                back_up(folder, [path for path in found if _TRAJECTORY.fullmatch(path.name)])
            self._path = next(p for p in paths if not (p.exists() and p.stat().st_size))
            self._file = self._path.open("a+", buffering=1)

    def write(self, stamp_ns: int, T_odom_imu: np.ndarray) -> None:
        with as_input_error(self._path):
            if not self._path.exists():
                self._write_again()
            self._file.write(_tum_line(stamp_ns, to_row(T_odom_imu)))

    def close(self) -> None:
        with as_input_error(self._path):
            self._file.close()

    def _write_again(self) -> None:
        """Copy the open file back to its path, from which it was deleted or moved."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._file as lost:
            lost.seek(0)
            self._file = self._path.open("a+", buffering=1)
            self._file.write(lost.read())


def _tum_line(stamp_ns: int, row: np.ndarray) -> str:
    """Seconds, x y z, qx qy qz qw. The stamp keeps every digit."""
    seconds, nanoseconds = divmod(stamp_ns, 1_000_000_000)
    return f"{seconds}.{nanoseconds:09d} " + " ".join(f"{x:.6f}" for x in row.tolist()) + "\n"


def _earlier_run(folder: Path) -> tuple[set[str], set[str]]:
    """The robots in the folder's summary, and the files of its maps."""
    with suppress(OSError, ValueError, LookupError, TypeError):  # no summary, or not one of ours
        summary = json.loads((folder / SUMMARY).read_text())
        files = {f"{name}.tum" for names in summary["maps"] for name in names}
        stems = map(map_stem, range(1, len(summary["maps"]) + 1))
        return set(summary["robots"]), files | {f"{s}.{k}" for s in stems for k in ("ply", "g2o")}
    return set(), set()
