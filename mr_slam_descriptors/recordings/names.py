"""Names a robot after its recording."""

import os
import re
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.records import MAX_NAME_LENGTH, check_name

_SUFFIX_LENGTH = 5  # left free for the number that tells apart two recordings of one name


def name_recordings(arguments: Sequence[str]) -> dict[str, Path]:
    """Give each PATH or NAME=PATH a legal, unique robot name, and keep their order."""
    pairs = [_split(argument) for argument in arguments]
    chosen = [name for name, _ in pairs if name]
    named: dict[str, Path] = {}
    for name, path in pairs:
        if chosen.count(name) > 1:
            raise InputError(f"two recordings are named {name}; give each a name of its own")
        named[name or _unused_name(_legal_name(path), {*named, *chosen})] = path
    return named


def _split(argument: str) -> tuple[str, Path]:
    """Split NAME=PATH. The name is empty for a plain path, which may itself hold a `=`."""
    name, equals, path = argument.partition("=")
    if not equals or "/" in name or Path(argument).exists():
        return "", Path(argument).expanduser()
    return check_name(name), Path(path).expanduser()


def _unused_name(stem: str, taken: set[str]) -> str:
    numbered = (f"{stem}_{copy}" for copy in count(2))
    return next(name for name in chain([stem], numbered) if name not in taken)


def _legal_name(path: Path) -> str:
    """Make a legal ROS name from a recording's file or folder name."""
    path = Path(os.path.normpath(path.absolute()))  # not resolved: a link keeps its own name
    if path.name == "mav0":
        path = path.parent
    name = re.sub("[^A-Za-z0-9]+", "_", path.stem if path.is_file() else path.name).strip("_")
    if not name[:1].isalpha():
        name = f"robot_{name}"
    return name[: MAX_NAME_LENGTH - _SUFFIX_LENGTH].rstrip("_")
