"""Lists the processes that euroc_multi.launch.py starts. This needs no ROS."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.documents import read_options
from mr_slam_descriptors.recordings.names import name_recordings
from mr_slam_descriptors.recordings.recording import Recording, is_bag, open_recording
from mr_slam_descriptors.results.output import back_up, files_to_replace, output_folder

# This import also compiles the kernels, once for all the robots.
from mr_slam_descriptors.robot.robot import load_models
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
from mr_slam_descriptors.server.store.map_file import check_map
from mr_slam_descriptors.settings import RobotSettings, Settings, parse_value
from mr_slam_descriptors.share import EUROC_CALIBRATION, LAUNCH_DEFAULTS

_DESCRIPTIONS = {
    "recordings": "ASL folders or bags, separated by commas; NAME=PATH names a robot",
    "rate": "playback speed, as a multiple of real time",
    **SERVER_DESCRIPTIONS,
    **SETTING_DESCRIPTIONS,
}

_NO_RECORDINGS = """\
No recordings were given, so this plays a simulated fleet. For real data, get the machine hall
sequences of the EuRoC MAV data set, as ASL folders or ROS bags, from
https://www.research-collection.ethz.ch/entities/researchdata/bcaf173e-5dac-484b-bc37-faf97a594f1f
and add recordings:=MH_01_easy,MH_02_easy,MH_03_medium"""


def launch_arguments() -> list[Argument]:
    """List the arguments of euroc_multi.launch.py, with the defaults of its YAML file."""
    defaults = asdict(Settings()) | read_options(LAUNCH_DEFAULTS, _DESCRIPTIONS)
    return [
        Argument(name, str(defaults.get(name, "")), text) for name, text in _DESCRIPTIONS.items()
    ]


def euroc_processes(given: Mapping[str, str]) -> list[Process]:
    """Check the arguments and the recordings, and list the processes. Each ends by itself."""
    declared = launch_arguments()
    arguments = with_defaults(declared, given)
    settings = Settings.parse(arguments)
    rviz = rviz_processes(arguments["rviz"])
    rate = check_rate(parse_value("rate", arguments["rate"], float))
    overwrite = parse_value("overwrite", arguments["overwrite"], bool)
    folder = output_folder(arguments["output"])
    saved_map = Path(arguments["map"]).expanduser() if arguments["map"] else None
    if saved_map:
        check_map(saved_map)
    paths = name_recordings(split_list(arguments["recordings"])) or _simulate(folder, overwrite)

    by_robot = settings.by_robot(paths)
    processes, calibrated = [], {}
    for name, path in paths.items():
        own = _with_euroc_calibration(path, by_robot[name])
        load_models(own)
        recording = open_recording(path, own)
        calibrated[name] = recording.uses_given_calibration
        processes.append(node_process("robot", name, _robot_parameters(own, recording, folder)))
        processes.append(node_process("player", name, _player_parameters(own, path, rate)))
    chosen = [each.name for each in declared if arguments[each.name] != each.default]
    settings.check_used(chosen, calibrated)

    # The nodes are not told to overwrite, so that one which is started again carries on.
    inputs = [own.odometry for own in by_robot.values()]
    back_up(folder, files_to_replace(folder, paths, overwrite, saved_map=saved_map, inputs=inputs))
    server_parameters = {
        "robots": list(paths),
        "exit_when_done": True,
        "score_against": [f"{name}={path}" for name, path in paths.items()],
        "output": str(folder),
        "map": arguments["map"],
    }
    return [node_process("server", "", server_parameters), *processes, *rviz]


def check_rate(rate: float) -> float:
    """Return a playback speed, or refuse one that is out of range."""
    if not 0.01 <= rate <= 100:
        raise InputError(f"rate is {rate}, but must be 0.01 to 100")
    return rate


def _simulate(folder: Path, overwrite: bool) -> dict[str, Path]:
    """Write the recordings of a simulated fleet, and return their paths by robot."""
    from mr_slam_descriptors.simulation import fleet

    print(_NO_RECORDINGS, flush=True)
    return fleet.write_fleet(folder, overwrite, seed=0, on_frames=lambda _: None)


def _with_euroc_calibration(path: Path, settings: RobotSettings) -> RobotSettings:
    """Use EuRoC's calibration for a bag that is given none."""
    if is_bag(path) and not settings.calibration:
        return replace(settings, calibration=str(EUROC_CALIBRATION))
    return settings


def _robot_parameters(
    settings: RobotSettings, recording: Recording, folder: Path
) -> dict[str, Any]:
    """Return the parameters with which a robot node reads the topics that its player publishes."""
    calibration = recording.calibration
    return {
        **{name: getattr(settings, name) for name in SETTING_DESCRIPTIONS},
        "calibration": str(calibration.path.absolute()),
        "mono": len(calibration.rig.cameras) == 1,
        "odometry": names.PLAYED_ODOMETRY if settings.odometry else "",
        "output": str(folder),
        "use_rostopics": False,
    }


def _player_parameters(settings: RobotSettings, path: Path, rate: float) -> dict[str, Any]:
    """Return the parameters with which a player reads a recording."""
    parameters = asdict(settings) | {"recording": str(path), "rate": rate}
    if settings.calibration:
        parameters["calibration"] = str(settings.calibration_path.absolute())
    return parameters
