"""Opens a recording of any kind, and names its robot."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Protocol

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.records import MAX_NAME_LENGTH, ROBOT_NAME
from mr_slam_descriptors.recordings.asl import AslFolder
from mr_slam_descriptors.recordings.calibration import (
    Calibration,
    asl_root,
    holds_sensor_files,
    read_calibration,
)
from mr_slam_descriptors.sensors import Frame, ImuSample
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.share import EUROC_CALIBRATION

_MAX_PAUSE_NS = 2_000_000_000


class Recording(Protocol):
    calibration: Calibration  # of the cameras that are read
    frame_count: int

    def read(self) -> Iterator[ImuSample | Frame]:
        """Every measurement, in the order recorded, decoded as it is asked for."""


def is_recording(path: Path) -> bool:
    return path.suffix == ".bag" if path.is_file() else (asl_root(path) / "cam0").is_dir()


def open_recording(path: Path, settings: Settings) -> Recording:
    if not path.exists():
        raise InputError(f"{path}: no such folder or file")
    is_bag = path.is_file()
    if not is_recording(path):
        raise InputError(f"{path}: expected an ASL folder (with mav0/cam0) or a ROS 1 .bag file")
    if not holds_sensor_files(path) and not settings.calibration:
        raise InputError(
            f"{path}: holds no calibration{'' if is_bag else ' (cam0/sensor.yaml)'}; give one "
            f"with --calibration. EuRoC's is {EUROC_CALIBRATION}"
        )
    if not (given := Path(settings.calibration).expanduser()).exists():
        raise InputError(f"{given}: no such calibration folder or file")
    calibration = read_calibration(path if holds_sensor_files(path) else given, settings.mono)
    recording: Recording
    if is_bag:
        from mr_slam_descriptors.recordings.bag import Bag  # slow to import

        recording = Bag(path, calibration)
    else:
        recording = AslFolder(path, calibration)
    # Reading one frame shows up images that contradict the calibration, before any work starts.
    if not any(isinstance(measurement, Frame) for measurement in recording.read()):
        raise InputError(f"{path}: holds no image of the first camera")
    return recording


def timed(recording: Recording) -> Iterator[tuple[int, ImuSample | Frame]]:
    """Each measurement with the nanoseconds played so far. A leap in the stamps takes no time."""
    played_ns, previous_ns = 0, None
    for measurement in recording.read():
        step_ns = 0 if previous_ns is None else measurement.stamp_ns - previous_ns
        played_ns += step_ns if abs(step_ns) <= _MAX_PAUSE_NS else 0
        previous_ns = measurement.stamp_ns
        yield played_ns, measurement


def name_recordings(arguments: Sequence[str]) -> dict[str, Path]:
    """A legal, unique ROS name for each PATH or NAME=PATH, in the order given."""
    pairs = [_split(argument) for argument in arguments]
    chosen = [name for name, _ in pairs if name]
    named: dict[str, Path] = {}
    for name, path in pairs:
        if chosen.count(name) > 1:
            raise InputError(f"two recordings are named {name}; give each a name of its own")
        named[name or _unused_name(_legal_name(path), {*named, *chosen})] = path
    return named


def _split(argument: str) -> tuple[str, Path]:
    name, equals, path = argument.partition("=")
    if not equals or "/" in name or Path(argument).exists():
        return "", Path(argument).expanduser()
    if not ROBOT_NAME.fullmatch(name):
        raise InputError(
            f"{argument}: a robot's name is a letter, then letters, digits and single underscores, "
            f"up to {MAX_NAME_LENGTH} in all"
        )
    return name, Path(path).expanduser()


def _unused_name(stem: str, taken: set[str]) -> str:
    numbered = (f"{stem}_{copy}" for copy in count(2))
    return next(name for name in chain([stem], numbered) if name not in taken)


def _legal_name(path: Path) -> str:
    path = Path(os.path.normpath(path.absolute()))  # not resolved: a link keeps its own name
    path = path.parent if path.name == "mav0" else path
    name = re.sub("[^A-Za-z0-9]+", "_", path.stem if path.is_file() else path.name).strip("_")
    return (name if name[:1].isalpha() else f"robot_{name}")[: MAX_NAME_LENGTH - 5].rstrip("_")
