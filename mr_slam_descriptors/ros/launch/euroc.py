"""The processes that euroc_multi.launch.py starts. This needs no ROS."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.documents import read_options
from mr_slam_descriptors.recordings.names import name_recordings
from mr_slam_descriptors.recordings.recording import Recording, is_bag, open_recording
from mr_slam_descriptors.results.output import back_up, files_to_replace, output_folder

# This import also compiles the kernels, once for all the robots.
from mr_slam_descriptors.robot.robot import load_models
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
from mr_slam_descriptors.server.ingest.store import check_map
from mr_slam_descriptors.settings import Settings, parse_value
from mr_slam_descriptors.share import EUROC_CALIBRATION, LAUNCH_DEFAULTS

_MEANINGS = {
    "recordings": "ASL folders or bags, separated by commas; NAME=PATH names a robot",
    "rate": "playback speed, as a multiple of real time",
    **SERVER_MEANINGS,
    **SETTING_MEANINGS,
}

_NO_RECORDINGS = """\
No recordings were given, so this plays a simulated fleet. For real data, get the machine hall
sequences of the EuRoC MAV data set, as ASL folders or ROS bags, from
https://www.research-collection.ethz.ch/entities/researchdata/bcaf173e-5dac-484b-bc37-faf97a594f1f
and add recordings:=MH_01_easy,MH_02_easy,MH_03_medium"""


def launch_arguments() -> list[Argument]:
    defaults = asdict(Settings()) | read_options(LAUNCH_DEFAULTS, _MEANINGS)
    return [Argument(name, str(defaults.get(name, "")), text) for name, text in _MEANINGS.items()]


def plan(given: Mapping[str, str]) -> list[Process]:
    """Check the arguments and the recordings, and list the processes. Each ends by itself."""
    arguments = with_defaults(launch_arguments(), given)
    settings, viewer = Settings.parse(arguments), viewers(arguments["rviz"])
    rate = check_rate(parse_value("rate", arguments["rate"], float))
    overwrite = parse_value("overwrite", arguments["overwrite"], bool)
    folder = output_folder(arguments["output"])
    if saved_map := Path(arguments["map"]).expanduser() if arguments["map"] else None:
        check_map(saved_map)
    paths = name_recordings(listed(arguments["recordings"])) or _simulate(folder, overwrite)
    results, processes, calibrated = {"output": str(folder)}, [], {}
    shares = settings.by_robot(paths)
    for name, own in shares.items():
        played = _with_euroc_calibration(paths[name], own)
        load_models(played)
        recording = open_recording(paths[name], played)
        calibrated[name] = recording.uses_given_calibration
        heard = _as_heard(played, recording)
        playing = {"recording": str(paths[name]), "rate": rate}
        processes.append(node("robot", name, asdict(heard) | results | {"use_rostopics": False}))
        processes.append(node("player", name, asdict(played) | playing))
    chosen = [each.name for each in launch_arguments() if arguments[each.name] != each.default]
    settings.check_used(chosen, calibrated)
    # The nodes are not told to overwrite, so that one which is started again carries on.
    inputs = [each.odometry for each in shares.values()]
    back_up(folder, files_to_replace(folder, paths, overwrite, saved_map=saved_map, inputs=inputs))
    truths = [f"{name}={path}" for name, path in paths.items()]
    fleet = {"robots": list(paths), "exit_when_done": True, "score_against": truths}
    return [node("server", "", fleet | results | {"map": arguments["map"]}), *processes, *viewer]


def check_rate(rate: float) -> float:
    if not 0.01 <= rate <= 100:
        raise InputError(f"rate is {rate}, but must be 0.01 to 100")
    return rate


def _simulate(folder: Path, overwrite: bool) -> dict[str, Path]:
    from mr_slam_descriptors.simulation import fleet

    print(_NO_RECORDINGS, flush=True)
    return fleet.write_fleet(folder, overwrite, seed=0, on_frames=lambda _: None)


def _with_euroc_calibration(path: Path, settings: Settings) -> Settings:
    if is_bag(path) and not settings.calibration:
        return replace(settings, calibration=str(EUROC_CALIBRATION))
    return settings


def _as_heard(settings: Settings, recording: Recording) -> Settings:
    """Return the settings with which a robot node sees the rig that its player plays."""
    calibration = recording.calibration
    return replace(
        settings,
        calibration=str(calibration.path),
        mono=len(calibration.rig.cameras) == 1,
        odometry=settings.odometry and names.PLAYED_ODOMETRY,
    )
