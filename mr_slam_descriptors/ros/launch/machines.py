"""Lists the processes that robot.launch.py and server.launch.py start. This needs no ROS.

An argument that is left empty keeps the value of the parameter file, or else its default.
"""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.records import check_name
from mr_slam_descriptors.ros.launch.processes import (
    SERVER_DESCRIPTIONS,
    SETTING_DESCRIPTIONS,
    Argument,
    Process,
    node_process,
    rviz_processes,
    split_list,
    with_defaults,
)
from mr_slam_descriptors.ros.topics import names
from mr_slam_descriptors.settings import Settings, parse_value

_DEFAULT_TOPICS = {"cam0": names.IMAGES[0], "cam1": names.IMAGES[1], "imu": names.IMU}
_EVERY_NODE = {
    "namespace": "the fleet's namespace, which its server and robots share",
    "params_file": "a ROS parameter file",
    "remap": "FROM:=TO, separated by commas",
    "use_sim_time": "stamp diagnostics and the live view by /clock",
}
_ROBOT = {
    "name": "the robot's name, which must be unique in the fleet",
    **dict.fromkeys(_DEFAULT_TOPICS, "this sensor's topic; by default the calibration's rostopic"),
    **SETTING_DESCRIPTIONS,
    "output": "a folder for <name>.odometry.tum",
    **_EVERY_NODE,
    "overwrite": "move earlier odometry files to a backup",
}
_SERVER = {
    **SERVER_DESCRIPTIONS,
    "robots": "listen only to these robots, separated by commas",
    **_EVERY_NODE,
}
# Every launch argument is text. A parameter that is not listed here stays text.
_PARAMETER_TYPES = {name: type(default) for name, default in asdict(Settings()).items()}
_PARAMETER_TYPES |= {"overwrite": bool, "use_sim_time": bool}

ROBOT_ARGUMENTS = [Argument(name, "", description) for name, description in _ROBOT.items()]
SERVER_ARGUMENTS = [Argument(name, "", description) for name, description in _SERVER.items()]


def robot_processes(given: Mapping[str, str]) -> list[Process]:
    """Check the arguments of robot.launch.py, and list its processes."""
    arguments = with_defaults(ROBOT_ARGUMENTS, given)
    name = arguments.pop("name")
    if not name:
        raise InputError("the robot needs a name: add name:=NAME")
    _check_effect(arguments)
    topics = {default: arguments.pop(sensor) for sensor, default in _DEFAULT_TOPICS.items()}
    remappings = [f"{default}:={topic}" for default, topic in topics.items() if topic]
    namespace = f"{arguments.pop('namespace').strip('/')}/{check_name(name)}"
    ros_args = _ros_args(remappings, arguments.pop("remap"), arguments.pop("params_file"))
    return [node_process("robot", namespace, _parameters(arguments), ros_args)]


def server_processes(given: Mapping[str, str]) -> list[Process]:
    """Check the arguments of server.launch.py, and list its processes."""
    arguments = with_defaults(SERVER_ARGUMENTS, given)
    namespace, rviz = arguments.pop("namespace"), arguments.pop("rviz")
    ros_args = _ros_args([], arguments.pop("remap"), arguments.pop("params_file"))
    robots = split_list(arguments.pop("robots"))
    parameters = _parameters(arguments)
    if robots:
        parameters["robots"] = robots
    server = node_process("server", namespace, parameters, ros_args)
    return [server, *rviz_processes(rviz, namespace)]


def _check_effect(arguments: Mapping[str, str]) -> None:
    """Refuse an argument of a robot that another one makes pointless."""
    mono = parse_value("mono", arguments["mono"] or False, bool)
    overwrite = parse_value("overwrite", arguments["overwrite"] or False, bool)
    if arguments["cam1"] and mono:
        raise InputError("cam1 would have no effect, as mono:=true uses only the first camera")
    if arguments["imu"] and arguments["odometry"]:
        raise InputError("imu would have no effect, as a robot with its own odometry uses no IMU")
    if overwrite and not (arguments["output"] or arguments["params_file"]):
        raise InputError("overwrite would have no effect, as without output no file is written")


def _ros_args(sensor_remappings: list[str], remap: str, params_file: str) -> list[str]:
    """Return the ROS options for the remappings and for the parameter file."""
    options = []
    for remapping in sensor_remappings + split_list(remap):
        options += ["-r", remapping]
    if params_file:
        path = Path(params_file).expanduser()
        if not path.is_file():
            raise InputError(f"{path}: no such parameter file")
        options += ["--params-file", str(path)]
    return options


def _parameters(arguments: Mapping[str, str]) -> dict[str, Any]:
    """Convert the arguments that are not empty to ROS parameters of the right types."""
    return {
        name: parse_value(name, text, _PARAMETER_TYPES.get(name, str))
        for name, text in arguments.items()
        if text
    }
