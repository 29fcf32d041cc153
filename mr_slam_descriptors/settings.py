"""Every setting, declared once. Options, YAML keys and ROS parameters all come from here."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from mr_slam_descriptors.errors import InputError

Value = TypeVar("Value")

# These may differ between robots, as NAME=VALUE,NAME=VALUE. A value with no name serves the rest.
PER_ROBOT = ("calibration", "odometry", "place_model")

_NAMED = re.compile(r"(?:^|,)\s*\w+=")
_SPELLINGS: dict[Any, str] = {bool: "true or false", int: "a whole number", float: "a number"}


def _setting(default: Any, meaning: str, within: tuple[float, float] | None = None) -> Any:
    return field(default=default, metadata={"meaning": meaning, "within": within})


@dataclass(frozen=True)
class Settings:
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
        """From the settings among `values`, given as text or already typed."""
        kinds = {name: type(value) for name, value in vars(cls()).items() if name in values}
        return cls(**{name: parse_value(name, values[name], kind) for name, kind in kinds.items()})

    @property
    def calibration_choice(self) -> tuple[Path, bool]:
        """One robot's path, and whether it was given by name, which beats a recording's own."""
        named = bool(_NAMED.match(self.calibration))
        return Path(self.calibration.split("=", int(named))[-1]).expanduser(), named

    def by_robot(self, robots: Collection[str]) -> dict[str, "Settings"]:
        shares = {name: _share_out(name, getattr(self, name), robots) for name in PER_ROBOT}
        return {
            robot: replace(self, **{name: shares[name][robot] for name in PER_ROBOT})
            for robot in robots
        }

    def check_used(self, chosen: Collection[str], calibrated: Mapping[str, bool]) -> None:
        """Refuse a value with no name that serves no robot, among the `chosen` settings.

        `calibrated` says for each robot whether its recording uses the calibration it was given.
        """
        for name in (name for name in PER_ROBOT if name in chosen):
            values = _by_name(name, getattr(self, name), calibrated)
            if not (unnamed := values.get("")):
                continue
            if not (served := [robot for robot in calibrated if robot not in values]):
                raise InputError(
                    f"{name} {unnamed} would have no effect, as every robot is given one by name"
                )
            if name == "calibration" and not any(calibrated[robot] for robot in served):
                raise InputError(
                    f"calibration {unnamed} would have no effect, as the recordings hold their "
                    f"own; to replace one, name its robot: {served[0]}={unnamed}"
                )


def joined_values(setting: str, values: Sequence[str]) -> str:
    """Join the values of a repeated option. Only one of them may lack a robot's name."""
    distinct = list(dict.fromkeys(values))
    if len(unnamed := [value for value in distinct if not _NAMED.match(value)]) > 1:
        raise InputError(
            f"{setting} is given twice for all robots, as {unnamed[0]} and {unnamed[1]}; "
            "name each one's robot: NAME=PATH"
        )
    return ",".join(distinct)


def _share_out(setting: str, text: str, robots: Collection[str]) -> dict[str, Any]:
    given = _by_name(setting, text, robots)
    return {robot: given.get(robot, given.get("", "")) for robot in robots}


def _by_name(setting: str, text: str, robots: Collection[str]) -> dict[str, str]:
    """Split a setting by the robots that it names. The value with no name has an empty key."""
    given: dict[str, str] = {}
    for entry in text.split(",") if _NAMED.search(text) else [text]:
        robot, value = entry.strip().split("=", 1) if _NAMED.match(entry) else ("", entry.strip())
        if robot in given:
            raise InputError(f"{setting} is given twice for {robot or 'all robots'}")
        if robot and robot not in robots:
            raise InputError(f"{setting} names {robot}, but the robots are {', '.join(robots)}")
        given[robot] = entry.strip() if robot and setting == "calibration" else value
    return given


def parse_value(name: str, value: Any, kind: Callable[[Any], Value]) -> Value:
    text = str(value)
    try:
        return kind({"true": True, "false": False}[text.lower()] if kind is bool else text)
    except (KeyError, ValueError):
        raise InputError(f"{name} is {text!r}, but must be {_SPELLINGS[kind]}") from None
