"""Launch arguments, and the command lines of nodes. This needs no ROS."""

import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.settings import Settings, parse_value
from mr_slam_descriptors.share import RVIZ_CONFIG

SETTING_MEANINGS = {setting.name: setting.metadata["meaning"] for setting in fields(Settings)}
SERVER_MEANINGS = {
    "output": "the folder for the results",
    "overwrite": "start anew, and move earlier results in that folder to a backup",
    "map": "a saved map.db, to a copy of which the robots are added",
    "rviz": "show the live map in RViz",
}


@dataclass(frozen=True)
class Argument:
    name: str
    default: str
    meaning: str


@dataclass(frozen=True)
class Process:
    name: str
    command: list[str]
    required: bool = True  # if it fails, the others are stopped


def with_defaults(arguments: Sequence[Argument], given: Mapping[str, str]) -> dict[str, str]:
    """Refuse a misspelt argument. Other unknown ones may belong to a file that includes ours."""
    defaults = {argument.name: argument.default for argument in arguments}
    for name in sorted(given.keys() - defaults.keys()):
        if meant := get_close_matches(name.lower(), defaults, n=1, cutoff=0.8):
            raise InputError(f"{name} is not an argument of this launch file; is it {meant[0]}?")
        print(f"{name} is not an argument of this launch file; there are {', '.join(defaults)}")
    return {name: given.get(name, default) for name, default in defaults.items()}


def listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def node(
    kind: str, namespace: str, parameters: Mapping[str, Any], options: Sequence[str] = ()
) -> Process:
    command = [sys.executable, "-m", "mr_slam_descriptors.ros", kind]
    command += ["--parameters", json.dumps(parameters), *_within(namespace), *options]
    return Process(f"{namespace}.{kind}".lstrip("/.").replace("/", "."), command)


def viewers(rviz: str, namespace: str = "") -> list[Process]:
    if not parse_value("rviz", rviz or False, bool):
        return []
    if not shutil.which("rviz2"):
        raise InputError("rviz is true, but there is no rviz2; install ros-$ROS_DISTRO-rviz2")
    return [Process("rviz", ["rviz2", "-d", str(RVIZ_CONFIG), *_within(namespace)], required=False)]


def _within(namespace: str) -> list[str]:
    return ["--ros-args", "-r", f"__ns:=/{namespace.strip('/')}"]
