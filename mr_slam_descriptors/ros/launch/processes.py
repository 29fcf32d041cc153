"""Describes launch arguments, and builds the command lines of nodes. This needs no ROS."""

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

SETTING_DESCRIPTIONS = {setting.name: setting.metadata["meaning"] for setting in fields(Settings)}
SERVER_DESCRIPTIONS = {
    "output": "the folder for the results",
    "overwrite": "start anew, and move earlier results in that folder to a backup",
    "map": "a saved map.db, to a copy of which the robots are added",
    "rviz": "show the live map in RViz",
}

# A name this similar to an argument's is a typing error. Lower, it would hit other files' names.
_MIN_SIMILARITY = 0.8


@dataclass(frozen=True)
class Argument:
    """An argument of a launch file."""

    name: str
    default: str
    description: str


@dataclass(frozen=True)
class Process:
    """A process that a launch file starts."""

    name: str
    command: list[str]
    required: bool = True  # if it fails, the others are stopped


def with_defaults(arguments: Sequence[Argument], given: Mapping[str, str]) -> dict[str, str]:
    """Return the value of every argument, which is its default unless it is given.

    A misspelt argument is refused. Other unknown ones may belong to a file that includes ours.
    """
    defaults = {argument.name: argument.default for argument in arguments}
    for name in sorted(given.keys() - defaults.keys()):
        if meant := get_close_matches(name.lower(), defaults, n=1, cutoff=_MIN_SIMILARITY):
            raise InputError(f"{name} is not an argument of this launch file; is it {meant[0]}?")
        print(f"{name} is not an argument of this launch file; there are {', '.join(defaults)}")
    return {name: given.get(name, default) for name, default in defaults.items()}


def split_list(text: str) -> list[str]:
    """Split an argument whose items are separated by commas."""
    return [part.strip() for part in text.split(",") if part.strip()]


def node_process(
    node_name: str, namespace: str, parameters: Mapping[str, Any], ros_args: Sequence[str] = ()
) -> Process:
    """Return the process of a robot, server or player node.

    The `parameters` come last on its command line, so they beat a parameter file in `ros_args`.
    """
    command = [sys.executable, "-m", "mr_slam_descriptors.ros", node_name]
    command += [*_namespace_args(namespace), *ros_args]
    for name, value in parameters.items():
        # ROS reads the value as YAML. JSON is YAML that quotes all text, so `yes` stays text.
        command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    return Process(f"{namespace}.{node_name}".lstrip("/.").replace("/", "."), command)


def rviz_processes(rviz: str, namespace: str = "") -> list[Process]:
    """Return RViz's process if the argument `rviz` is true, and otherwise none."""
    if not parse_value("rviz", rviz or False, bool):
        return []
    if not shutil.which("rviz2"):
        raise InputError("rviz is true, but there is no rviz2; install ros-$ROS_DISTRO-rviz2")
    command = ["rviz2", "-d", str(RVIZ_CONFIG), *_namespace_args(namespace)]
    return [Process("rviz", command, required=False)]


def _namespace_args(namespace: str) -> list[str]:
    return ["--ros-args", "-r", f"__ns:=/{namespace.strip('/')}"]
