"""Lists the keys that are read from calibration files, and refuses a misplaced or misspelt one.

Other keys are left alone, because Kalibr, OpenVINS and ROS write many that we have no use for.
"""

import re
from collections.abc import Collection
from dataclasses import fields
from difflib import SequenceMatcher

from mr_slam_descriptors.recordings.documents import Section
from mr_slam_descriptors.sensors.rig import ImuNoise

CAMERA_KEYS = (
    "T_cam_imu",
    "T_imu_cam",
    "T_BS",
    "T_base_cam",
    "timeshift_cam_imu",
    "readout_time",
    "rostopic",
    "camera_model",
    "resolution",
    "intrinsics",
    "bit_depth",
    "distortion_model",
    "distortion_coeffs",
    "distortion_coefficients",
)
NOISE_KEYS = tuple(field.name for field in fields(ImuNoise))
_IMU_INTRINSICS_KEYS = ("accelerometer_gain", "gyroscope_gain", "accelerometer_bias")
IMU_KEYS = ("T_BS", "T_base_imu", "rostopic", *NOISE_KEYS, *_IMU_INTRINSICS_KEYS)
ROS_CAMERA_KEYS = (
    "image_width",
    "image_height",
    "camera_name",
    "camera_model",
    "binning_x",
    "binning_y",
    "roi",
    "camera_matrix",
    "projection_matrix",
    "distortion_model",
    "distortion_coefficients",
)
SENSOR_KEYS = {"cam0": CAMERA_KEYS, "cam1": CAMERA_KEYS, "imu0": IMU_KEYS}

_ALL_KEYS = (*CAMERA_KEYS, *IMU_KEYS)
# Other programs' files use `resolution` and the like for their own ends, but not these.
_DISTINCTIVE_KEYS = ("T_base_imu", "T_base_cam", "timeshift_cam_imu")
_FURTHER_SENSOR = re.compile(r"cam([2-9]|\d\d)|imu[1-9]")  # of a larger rig, and not used
# A key this similar to one of ours is a misspelling. T_base_link_imu reaches it, and no key that
# Kalibr, OpenVINS or ROS writes does.
_MIN_SIMILARITY = 0.8
_MAX_DEPTH = 3  # of nested sections to search; the bound also ends a YAML alias that holds itself
_MAX_KEY_LENGTH = 64  # comparing two keys takes time that grows with the product of their lengths


def check_sensor(section: Section, known: Collection[str]) -> None:
    """Refuse a misplaced or misspelt key in a sensor's section, whose own keys are `known`."""
    for key in section.entries:
        if key in known or key in SENSOR_KEYS:
            continue
        meant = _closest_key(key, (*known, *_ALL_KEYS))
        # Beside the right key, a longer one such as `intrinsics_old` is only a note.
        if meant and (meant not in section or _normalised(key) == _normalised(meant)):
            raise section.error(_advice(key, meant, meant in known))
        _check_unread_section(section, key, _DISTINCTIVE_KEYS, 1)


def check_top_level(document: Section) -> None:
    """Check what a file holds outside its `cam0`, `cam1` and `imu0`."""
    is_rig_file = any(name in document for name in SENSOR_KEYS) or all(
        _closest_key(key, _ALL_KEYS) for key in document.entries
    )
    for key in document.entries:
        if key in SENSOR_KEYS or _FURTHER_SENSOR.fullmatch(str(key)):
            continue
        suspects = _ALL_KEYS if is_rig_file else _DISTINCTIVE_KEYS
        if meant := _closest_key(key, suspects):
            raise document.error(_advice(key, meant, belongs_here=False))
        names_a_sensor = re.fullmatch(r"(cam|camera|imu)\d*", _normalised(key))
        _check_unread_section(document, key, _ALL_KEYS if names_a_sensor else _DISTINCTIVE_KEYS, 1)


def check_foreign_file(document: Section, optional: Collection[str]) -> None:
    """Refuse a misplaced key of ours in another program's file, or a misspelt `optional` one."""
    for key in document.entries:
        if key in _ALL_KEYS:
            raise document.error(_advice(key, key, belongs_here=False))
        meant = _closest_key(key, optional)
        if meant and meant not in document:
            raise document.error(_advice(key, meant, belongs_here=True))


def _check_unread_section(parent: Section, key: str, suspects: Collection[str], depth: int) -> None:
    """Refuse any of `suspects` within a section that is not read."""
    if depth > _MAX_DEPTH or not isinstance(parent[key], dict):
        return
    section = parent.section(key)
    for inner in section.entries:
        if meant := _closest_key(inner, suspects):
            raise section.error(_advice(inner, meant, belongs_here=False))
        _check_unread_section(section, inner, suspects, depth + 1)


def _closest_key(key: object, candidates: Collection[str]) -> str | None:
    """Return the candidate that `key` equals or nearly equals, if there is one."""
    normalised = _normalised(key)

    def similarity(candidate: str) -> float:
        other = _normalised(candidate)
        if normalised != other and sorted(normalised) == sorted(other):  # as with swapped frames
            return 0.99
        if normalised.startswith("timeshift") and other.startswith("timeshift"):
            return 1.0
        # The sensor's name is most of such a key, and `accelerometer_range` is no misspelling.
        sensor = candidate.split("_")[0]
        shared = (
            sensor if candidate in _IMU_INTRINSICS_KEYS and normalised.startswith(sensor) else ""
        )
        return SequenceMatcher(None, normalised[len(shared) :], other[len(shared) :]).ratio()

    best = max(candidates, key=similarity)
    return best if similarity(best) >= _MIN_SIMILARITY else None


def _normalised(key: object) -> str:
    """Reduce a key to its lower-case letters and digits."""
    return re.sub("[^a-z0-9]", "", str(key).lower())[:_MAX_KEY_LENGTH]


def _advice(key: object, meant: str, belongs_here: bool) -> str:
    """Say how to spell a key, or where to put it, so that it is read."""
    sensors = " or ".join(name for name, keys in SENSOR_KEYS.items() if meant in keys)
    if meant in ("timeshift_cam_imu", "readout_time"):
        sensors = "cam0"
    if key == meant:
        return f"'{key}' is not read here; put it directly under {sensors}"
    place = "" if belongs_here else f" under {sensors}"
    direction = " (T_a_b takes points from b to a)" if meant.startswith("T_") else ""
    return f"'{key}' is not read; write '{meant}'{place}{direction}, or remove it"
