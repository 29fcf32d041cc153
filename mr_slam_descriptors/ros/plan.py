"""The processes that euroc_multi.launch.py starts. This needs no ROS."""

import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import yaml

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.evaluation.output import claim_folder, output_folder
from mr_slam_descriptors.recordings.documents import read_options
from mr_slam_descriptors.recordings.recording import name_recordings, open_recording
from mr_slam_descriptors.settings import Settings, parse_value
from mr_slam_descriptors.share import EUROC_CALIBRATION, LAUNCH_DEFAULTS

_MEANINGS = {
    "recordings": "ASL folders or ROS 1 bags, separated by commas; NAME=PATH names a robot",
    "output": "the folder for the results",
    "overwrite": "replace earlier results in that folder",
    "rate": "playback speed, as a multiple of real time",
} | {setting.name: setting.metadata["meaning"] for setting in fields(Settings)}

_NO_RECORDINGS = """\
No recordings were given, so this plays a simulated fleet. For real data, get the machine hall
sequences of the EuRoC MAV data set, as ASL folders or ROS bags, from
https://www.research-collection.ethz.ch/entities/researchdata/bcaf173e-5dac-484b-bc37-faf97a594f1f
and add recordings:=MH_01_easy,MH_02_easy,MH_03_medium"""


@dataclass(frozen=True)
class Argument:
    name: str
    default: str
    meaning: str


@dataclass(frozen=True)
class Process:
    name: str
    command: list[str]


def launch_arguments() -> list[Argument]:
    defaults = asdict(Settings()) | read_options(LAUNCH_DEFAULTS, _MEANINGS)
    return [Argument(name, str(defaults.get(name, "")), text) for name, text in _MEANINGS.items()]


def plan(given: Mapping[str, str]) -> list[Process]:
    """Check the arguments and the recordings, and list the processes. Each ends by itself."""
    arguments = {argument.name: argument.default for argument in launch_arguments()} | dict(given)
    settings = Settings.parse(arguments)
    rate = check_rate(parse_value("rate", arguments["rate"], float))
    overwrite = parse_value("overwrite", arguments["overwrite"], bool)
    for name in sorted(arguments.keys() - _MEANINGS):
        print(f"{name} is not an argument of this launch file; there are {', '.join(_MEANINGS)}")
    folder = output_folder(arguments["output"])
    # Loading the model checks it, and the import compiles the kernels once for all robots.
    from mr_slam_descriptors.robot.robot import load_student

    load_student(settings)
    listed = [part.strip() for part in arguments["recordings"].split(",") if part.strip()]
    paths = name_recordings(listed) if listed else _simulate(folder, overwrite)
    processes = []
    for name, path in paths.items():
        own = asdict(_settings_for(path, settings))
        processes.append(_node("robot", f"/{name}", **own, output=str(folder)))
        processes.append(_node("player", f"/{name}", **own, recording=str(path), rate=rate))
    claim_folder(folder, paths, overwrite)
    server = _node(
        "server",
        "",
        robots=list(paths),
        exit_when_done=True,
        output=str(folder),
        score_against=[f"{name}={path}" for name, path in paths.items()],
    )
    return [server, *processes]


def check_rate(rate: float) -> float:
    if not 0.01 <= rate <= 100:
        raise InputError(f"rate is {rate}, but must be 0.01 to 100")
    return rate


def _simulate(folder: Path, overwrite: bool) -> dict[str, Path]:
    from mr_slam_descriptors.simulation import fleet

    print(_NO_RECORDINGS, flush=True)
    return fleet.write_fleet(folder, overwrite, seed=0, on_frames=lambda _: None)


def _settings_for(path: Path, settings: Settings) -> Settings:
    """The settings with which a robot node sees the rig that this recording has."""
    if path.is_file() and not settings.calibration:
        settings = replace(settings, calibration=str(EUROC_CALIBRATION))
    calibration = open_recording(path, settings).calibration
    return replace(
        settings, calibration=str(calibration.path), mono=len(calibration.rig.cameras) == 1
    )


def _node(kind: str, namespace: str, **parameters: Any) -> Process:
    command = [sys.executable, "-m", "mr_slam_descriptors.ros", kind, "--ros-args"]
    command += ["-r", f"__ns:={namespace or '/'}"]
    for name, value in parameters.items():
        # ROS parses a value as YAML, so text is quoted to stay text.
        style = '"' if isinstance(value, str | list) else None
        text = yaml.safe_dump(value, default_style=style, default_flow_style=True, width=2**30)
        command += ["-p", f"{name}:={text.splitlines()[0]}"]
    return Process(f"{namespace}.{kind}".lstrip("/."), command)
