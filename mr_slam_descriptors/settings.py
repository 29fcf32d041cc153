"""Every setting, declared once. Options, YAML keys and ROS parameters all come from here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from mr_slam_descriptors.errors import InputError

Value = TypeVar("Value")

_SPELLINGS: dict[Any, str] = {bool: "true or false", int: "a whole number", float: "a number"}


def _setting(default: Any, meaning: str, within: tuple[float, float] | None = None) -> Any:
    return field(default=default, metadata={"meaning": meaning, "within": within})


@dataclass(frozen=True)
class Settings:
    mono: bool = _setting(False, "use only the first camera of a stereo rig")
    calibration: str = _setting("", "a file or folder, for recordings that hold no calibration")
    model: str = _setting("", "an ONNX descriptor to use in place of the shipped one")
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


def parse_value(name: str, value: Any, kind: Callable[[Any], Value]) -> Value:
    text = str(value)
    try:
        return kind({"true": True, "false": False}[text.lower()] if kind is bool else text)
    except (KeyError, ValueError):
        raise InputError(f"{name} is {text!r}, but must be {_SPELLINGS[kind]}") from None
