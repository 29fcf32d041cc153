"""Manages the output folder: which files new results replace, and how they replace them."""

import json
import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.results import naming
from mr_slam_descriptors.runtime.atomic_file import write_atomically
from mr_slam_descriptors.server.store.map_file import holds_data, reserved

SUMMARY = "summary.json"
REPORT = "report.html"
STORE = "map.db"
_JOURNAL = f"{STORE}-journal"

_log = logging.getLogger("mr_slam")


def output_folder(given: str) -> Path:
    """Return the folder that the user gave or, if none was given, one named after the time."""
    dated = datetime.now().astimezone().strftime("results/%Y-%m-%d_%H-%M-%S")
    return Path(given or dated).expanduser()


def is_own_map(folder: Path, saved_map: Path | None) -> bool:
    """Return whether `saved_map` is the map file of this output folder."""
    return saved_map is not None and saved_map.resolve() == (folder / STORE).resolve()


def files_to_replace(
    folder: Path,
    robots: Collection[str],
    overwrite: bool,
    odometry: bool = True,
    saved_map: Path | None = None,
    inputs: Collection[str] = (),
) -> list[Path]:
    """List the files in `folder` that new results would replace, and refuse if they may not.

    These are the files of `robots`, and those of the earlier results that the folder's summary
    describes. Such a file is an error without `overwrite`, and always if it is one of `inputs`.
    Without `odometry`, the files that robots write themselves are left to them. If `saved_map` is
    the folder's own, the new results continue the earlier ones, whose files are then not listed.
    """
    with as_input_error(folder):
        folder.mkdir(parents=True, exist_ok=True)
        earlier_robots, _ = _earlier_results(folder)
        continuing = is_own_map(folder, saved_map)
        # A saved map, or a server that takes all comers, may bring robots of any name.
        names_are_unknown = saved_map is not None or not robots

        def is_in_the_way(name: str) -> bool:
            if name == STORE:
                return not continuing and holds_data(folder / STORE)
            if name in (SUMMARY, REPORT) or naming.is_map_file(name):
                return not continuing
            tum = naming.parse_tum_file(name)
            if tum is None or (tum.kind and not odometry):
                return False
            if continuing:
                return tum.robot in robots and (bool(tum.kind) or tum.robot not in earlier_robots)
            if names_are_unknown and not overwrite:
                return True
            return tum.robot in robots or tum.robot in earlier_robots

        with reserved(folder / STORE):
            names = sorted(path.name for path in folder.iterdir())
        paths = [folder / name for name in names if is_in_the_way(name)]
        input_paths = {Path(each).expanduser().resolve() for each in inputs}
        for path in map(Path.resolve, paths):
            if path in input_paths:
                raise InputError(
                    f"{path}: the results would replace this input; choose another folder"
                )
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
    """Create and return `<stem>.<N>` in a folder, with the lowest N that is still free."""
    numbers = count(1)
    with as_input_error(folder):
        while True:
            with suppress(FileExistsError):
                subfolder = folder / f"{stem}.{next(numbers)}"
                subfolder.mkdir()
                return subfolder


def move_results(source: Path, folder: Path, replaced: Collection[Path]) -> None:
    """Move finished results into `folder`, and only then remove what is left of earlier ones."""
    with as_input_error(folder):
        _, outdated = _earlier_results(folder)
        names = {path.name for path in source.iterdir()}
        (folder / _JOURNAL).unlink(missing_ok=True)  # SQLite would apply it to the new map
        # The summary goes last, so that it never describes files that have not arrived.
        for name in sorted(names, key=lambda name: name == SUMMARY):
            (source / name).replace(folder / name)
        source.rmdir()
        for path in list(folder.iterdir()):
            if (path in replaced or path.name in outdated) and path.name not in names:
                path.unlink()


def replace_results(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write each file atomically, and remove the files of maps that have since merged."""
    with as_input_error(folder):
        folder.mkdir(parents=True, exist_ok=True)
        _, outdated = _earlier_results(folder)
        for name, data in files.items():
            write_atomically(folder / name, data)
        for path in folder.iterdir():
            if path.name in outdated and path.name not in files:
                path.unlink()


def _earlier_results(folder: Path) -> tuple[set[str], set[str]]:
    """Return the robots that the folder's summary names, and the names of its maps' files."""
    with suppress(OSError, ValueError, LookupError, TypeError):  # no summary, or not one of ours
        summary = json.loads((folder / SUMMARY).read_text())
        files = set()
        for number, trajectory_names in enumerate(summary["maps"], start=1):
            files |= {naming.landmark_file(number), naming.pose_graph_file(number)}
            files.update(map(naming.trajectory_file, trajectory_names))
        return set(summary["robots"]), files
    return set(), set()
