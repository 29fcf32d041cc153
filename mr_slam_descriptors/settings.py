"""Declares every setting once. Options, YAML keys and ROS parameters all come from here."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from mr_slam_descriptors.errors import InputError

Value = TypeVar("Value")

# These may differ between robots, as NAME=VALUE,NAME=VALUE. A value with no name serves the rest.
PER_ROBOT = ("calibration", "odometry", "place_model")

_ROBOT_PREFIX = re.compile(r"(?:^|,)\s*\w+=")
_TYPE_DESCRIPTIONS: dict[Any, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
}


def _setting(default: Any, meaning: str, within: tuple[float, float] | None = None) -> Any:
    """Declare a setting with its default, its help text and its allowed range."""
    return field(default=default, metadata={"meaning": meaning, "within": within})


@dataclass(frozen=True)
class Settings:
    """The settings as a user gives them, for one robot or for a whole fleet."""

    mono: bool = _setting(False, "use only the first camera of a stereo rig")
    calibration: str = _setting("", "a file or folder, for recordings that hold no calibration")
    odometry: str = _setting("", "the robot's own, in place of ours: a topic, or a TUM file")
    model: str = _setting("", "an ONNX descriptor to use in place of the shipped one")
    place_model: str = _setting("", "an ONNX place model, whose codes propose more loops")
    max_tracks: int = _setting(
        200, "corners to follow; more find more loops, and cost CPU and bytes", (50, 1000)
    )
    keyframe_period_s: float = _setting(
        0.4, "seconds between keyframes in motion; longer saves bytes", (0.1, 2.0)
    )
    max_uplink_bytes_per_s: int = _setting(
        4000, "a robot's budget, resends included; a tight one sends fewer tracks", (400, 100_000)
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, within = getattr(self, setting.name), setting.metadata["within"]
            if within and not within[0] <= value <= within[1]:
                raise InputError(
                    f"{setting.name} is {value}, but must be {within[0]} to {within[1]}"
                )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Settings":
        """Read the settings among `values`, which may be text or typed. Other keys are ignored."""
        types = {name: type(default) for name, default in asdict(cls()).items() if name in values}
        return cls(**{name: parse_value(name, values[name], kind) for name, kind in types.items()})

    def by_robot(self, robots: Collection[str]) -> dict[str, "RobotSettings"]:
        """Return each robot's own settings, with every NAME=VALUE list resolved."""
        given = {name: _values_by_robot(name, getattr(self, name), robots) for name in PER_ROBOT}
        resolved = {}
        for robot in robots:
            own = {name: values.get(robot, values.get("", "")) for name, values in given.items()}
            resolved[robot] = self._resolved(
                **own, override_calibration=robot in given["calibration"]
            )
        return resolved

    def for_one_robot(self) -> "RobotSettings":
        """Return the settings of a lone robot, to which a calibration of any NAME= applies."""
        robot, path = _split_robot_name(self.calibration)
        return self._resolved(calibration=path, override_calibration=bool(robot))

    def check_used(self, chosen: Collection[str], calibrated: Mapping[str, bool]) -> None:
        """Refuse a value that is given for all robots, but that none of them would use.

        Only the settings named in `chosen` are checked. `calibrated` says for each robot whether
        its recording uses the calibration that it was given.
        """
        for name in PER_ROBOT:
            if name not in chosen:
                continue
            values = _values_by_robot(name, getattr(self, name), calibrated)
            if not (unnamed := values.get("")):
                continue
            served = [robot for robot in calibrated if robot not in values]
            if not served:
                raise InputError(
                    f"{name} {unnamed} would have no effect, as every robot is given one by name"
                )
            if name == "calibration" and not any(calibrated[robot] for robot in served):
                raise InputError(
                    f"calibration {unnamed} would have no effect, as the recordings hold their "
                    f"own; to replace one, name its robot: {served[0]}={unnamed}"
                )

    def _resolved(self, **own_values: Any) -> "RobotSettings":
        return RobotSettings(**(asdict(self) | own_values))


@dataclass(frozen=True)
class RobotSettings(Settings):
    """The settings of one robot. Its `calibration` is a plain path, with no robot's name."""

    override_calibration: bool = _setting(False, "use `calibration` even if the recording has one")

    @property
    def calibration_path(self) -> Path:
        return Path(self.calibration).expanduser()

    def for_one_robot(self) -> "RobotSettings":
        return self


def joined_values(setting: str, values: Sequence[str]) -> str:
    """Join the values of a repeated option. Only one of them may lack a robot's name."""
    distinct = list(dict.fromkeys(values))
    unnamed = [value for value in distinct if not _ROBOT_PREFIX.match(value)]
    if len(unnamed) > 1:
        raise InputError(
            f"{setting} is given twice for all robots, as {unnamed[0]} and {unnamed[1]}; "
            "name each one's robot: NAME=PATH"
        )
    return ",".join(distinct)


def parse_value(name: str, value: Any, kind: Callable[[Any], Value]) -> Value:
    """Convert the value of the setting or argument `name` to bool, int, float or str."""
    text = str(value)
    try:
        if kind is bool:
            return kind({"true": True, "false": False}[text.lower()])
        return kind(text)
    except (KeyError, ValueError):
        raise InputError(f"{name} is {text!r}, but must be {_TYPE_DESCRIPTIONS[kind]}") from None


def _values_by_robot(setting: str, text: str, robots: Collection[str]) -> dict[str, str]:
    """Split a setting by the robots that it names. The value with no name has an empty key."""
    # Without any robot's name, a comma is a part of the value.
    entries = text.split(",") if _ROBOT_PREFIX.search(text) else [text]
    values: dict[str, str] = {}
    for entry in entries:
        robot, value = _split_robot_name(entry.strip())
        if robot in values:
            raise InputError(f"{setting} is given twice for {robot or 'all robots'}")
        if robot and robot not in robots:
            raise InputError(f"{setting} names {robot}, but the robots are {', '.join(robots)}")
        values[robot] = value
    return values


def _split_robot_name(entry: str) -> tuple[str, str]:
    """Split NAME=VALUE into its two parts. A plain VALUE has an empty name."""
    if not _ROBOT_PREFIX.match(entry):
        return "", entry
    robot, _, value = entry.partition("=")
    return robot, value
