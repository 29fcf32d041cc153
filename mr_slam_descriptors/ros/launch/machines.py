"""The processes that robot.launch.py and server.launch.py start. This needs no ROS.

An argument that is left empty stays as the parameter file has it, or as its default.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.records import check_name
from mr_slam_descriptors.ros.launch.processes import (
    SERVER_MEANINGS,
    SETTING_MEANINGS,
    Argument,
    Process,
    listed,
    node,
    viewers,
    with_defaults,
)
from mr_slam_descriptors.ros.topics import names
from mr_slam_descriptors.settings import parse_value

_SENSORS = {"cam0": names.IMAGES[0], "cam1": names.IMAGES[1], "imu": names.IMU}
_EVERY_NODE = {
    "namespace": "that of the fleet, which its server and robots share",
    "params_file": "a ROS parameter file",
    "remap": "FROM:=TO, separated by commas",
    "use_sim_time": "stamp diagnostics and the live view by /clock",
}
_ROBOT = {"name": "the robot's; it must be unique in the fleet"}
_ROBOT |= dict.fromkeys(_SENSORS, "its topic; by default the calibration's rostopic")
_ROBOT |= SETTING_MEANINGS | {"output": "a folder for <name>.odometry.tum"} | _EVERY_NODE
_ROBOT |= {"overwrite": "move earlier odometry files to a backup"}
_SERVER = SERVER_MEANINGS | {"robots": "listen only to these, separated by commas"} | _EVERY_NODE

ROBOT_ARGUMENTS = [Argument(name, "", meaning) for name, meaning in _ROBOT.items()]
SERVER_ARGUMENTS = [Argument(name, "", meaning) for name, meaning in _SERVER.items()]


def robot_plan(given: Mapping[str, str]) -> list[Process]:
    arguments = with_defaults(ROBOT_ARGUMENTS, given)
    if not (name := arguments.pop("name")):
        raise InputError("the robot needs a name: add name:=NAME")
    _check_effect(arguments)
    chosen = {usual: arguments.pop(sensor) for sensor, usual in _SENSORS.items()}
    rules = [f"{usual}:={topic}" for usual, topic in chosen.items() if topic]
    namespace = f"{arguments.pop('namespace').strip('/')}/{check_name(name)}"
    return [_configured("robot", namespace, arguments, rules)]


def server_plan(given: Mapping[str, str]) -> list[Process]:
    arguments: dict[str, Any] = with_defaults(SERVER_ARGUMENTS, given)
    namespace, rviz = arguments.pop("namespace"), arguments.pop("rviz")
    arguments["robots"] = listed(arguments["robots"])
    return [_configured("server", namespace, arguments, []), *viewers(rviz, namespace)]


def _check_effect(arguments: Mapping[str, str]) -> None:
    """Refuse an argument of a robot that another one makes pointless."""
    mono, overwrite = (parse_value(n, arguments[n] or False, bool) for n in ("mono", "overwrite"))
    if arguments["cam1"] and mono:
        raise InputError("cam1 would have no effect, as mono:=true uses only the first camera")
    if arguments["imu"] and arguments["odometry"]:
        raise InputError("imu would have no effect, as a robot with its own odometry uses no IMU")
    if overwrite and not (arguments["output"] or arguments["params_file"]):
        raise InputError("overwrite would have no effect, as without output no file is written")


def _configured(kind: str, namespace: str, arguments: dict[str, Any], rules: list[str]) -> Process:
    options = [word for rule in rules + listed(arguments.pop("remap")) for word in ("-r", rule)]
    if file := arguments.pop("params_file"):
        if not (path := Path(file).expanduser()).is_file():
            raise InputError(f"{path}: no such parameter file")
        options += ["--params-file", str(path)]
    parameters = {name: value for name, value in arguments.items() if value}
    if "use_sim_time" in parameters:
        parameters["use_sim_time"] = parse_value("use_sim_time", parameters["use_sim_time"], bool)
    return node(kind, namespace, parameters, options)
