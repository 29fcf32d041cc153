"""The keys that are read from calibration files. One that is misplaced or misspelt is refused.

Other keys are left alone, because Kalibr, OpenVINS and ROS write many that we have no use for.
"""

import re
from collections.abc import Collection
from dataclasses import fields
from difflib import SequenceMatcher

from mr_slam_descriptors.recordings.documents import Section
from mr_slam_descriptors.sensors.rig import ImuNoise

CAMERA_KEYS = (
    *("T_cam_imu", "T_imu_cam", "T_BS", "T_base_cam", "timeshift_cam_imu", "rostopic"),
    *("camera_model", "resolution", "intrinsics", "bit_depth"),
    *("distortion_model", "distortion_coeffs", "distortion_coefficients"),
)
IMU_KEYS = ("T_BS", "T_base_imu", "rostopic", *(field.name for field in fields(ImuNoise)))
ROS_CAMERA_KEYS = (
    *(
        "image_width",
        "image_height",
        "camera_name",
        "camera_model",
        "binning_x",
        "binning_y",
        "roi",
    ),
    *("camera_matrix", "projection_matrix", "distortion_model", "distortion_coefficients"),
)
SENSOR_KEYS = {"cam0": CAMERA_KEYS, "cam1": CAMERA_KEYS, "imu0": IMU_KEYS}

_ALL_KEYS = (*CAMERA_KEYS, *IMU_KEYS)
# Other programs' files use `resolution` and the like for their own ends, but not these.
_DISTINCTIVE_KEYS = ("T_base_imu", "T_base_cam", "timeshift_cam_imu")
_FURTHER_SENSOR = re.compile(r"cam([2-9]|\d\d)|imu[1-9]")  # of a larger rig, and not used
_MIN_LIKENESS = 0.8  # T_base_link_imu reaches it; no key that those programs write does
_MAX_DEPTH = 3


def check_sensor(section: Section, known: Collection[str]) -> None:
    """Check a section that is read, and in which `known` are the keys that belong."""
    for key in section.entries:
        if key in known or key in SENSOR_KEYS:
            continue
        meant = _meant(key, (*known, *_ALL_KEYS))
        # Beside the right key, a longer one such as `intrinsics_old` is only a note.
        if meant and (meant not in section or _letters(key) == _letters(meant)):
            raise section.error(_advice(key, meant, meant in known))
        _check_below(section, key, _DISTINCTIVE_KEYS, 1)


def check_top_level(document: Section) -> None:
    """Check what a file holds outside its `cam0`, `cam1` and `imu0`."""
    is_ours = any(name in document for name in SENSOR_KEYS) or all(
        _meant(key, _ALL_KEYS) for key in document.entries
    )
    for key in document.entries:
        if key in SENSOR_KEYS or _FURTHER_SENSOR.fullmatch(str(key)):
            continue
        suspects = _ALL_KEYS if is_ours else _DISTINCTIVE_KEYS
        if meant := _meant(key, suspects):
            raise document.error(_advice(key, meant, False))
        names_a_sensor = re.fullmatch(r"(cam|camera|imu)\d*", _letters(key))
        _check_below(document, key, _ALL_KEYS if names_a_sensor else _DISTINCTIVE_KEYS, 1)


def _check_below(parent: Section, key: str, suspects: Collection[str], depth: int) -> None:
    """Refuse any of `suspects` within a section that is not read."""
    if depth > _MAX_DEPTH or not isinstance(parent[key], dict):
        return
    section = parent.section(key)
    for inner in section.entries:
        if meant := _meant(inner, suspects):
            raise section.error(_advice(inner, meant, False))
        _check_below(section, inner, suspects, depth + 1)


def _meant(key: object, candidates: Collection[str]) -> str | None:
    """The candidate that `key` is, or nearly is."""
    letters = _letters(key)

    def likeness(candidate: str) -> float:
        other = _letters(candidate)
        if letters != other and sorted(letters) == sorted(other):  # as with swapped frames
            return 0.99
        if letters.startswith("timeshift") and other.startswith("timeshift"):
            return 1.0
        return SequenceMatcher(None, letters, other).ratio()

    best = max(candidates, key=likeness)
    return best if likeness(best) >= _MIN_LIKENESS else None


def _letters(key: object) -> str:
    return re.sub("[^a-z0-9]", "", str(key).lower())[:64]


def _advice(key: object, meant: str, belongs_here: bool) -> str:
    homes = " or ".join(name for name, keys in SENSOR_KEYS.items() if meant in keys)
    homes = "cam0" if meant == "timeshift_cam_imu" else homes
    if key == meant:
        return f"'{key}' is not read here; put it directly under {homes}"
    place = "" if belongs_here else f" under {homes}"
    direction = " (T_a_b takes points from b to a)" if meant.startswith("T_") else ""
    return f"'{key}' is not read; write '{meant}'{place}{direction}, or remove it"
