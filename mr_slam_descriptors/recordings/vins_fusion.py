"""Restates VINS-Fusion's configuration, with the camera files that it names, in Kalibr's keys."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mr_slam_descriptors.recordings.documents import Section
from mr_slam_descriptors.recordings.extrinsics import read_pose
from mr_slam_descriptors.recordings.keys import check_foreign_file

# Only the main configuration file has these.
MAIN_KEYS = ("cam0_calib", "body_T_cam0")
# A key of our own. Its value is the key that names a camera's topic, for an error to cite.
TOPIC_KEY = "key that names the topic"

_NOISE_KEYS = {
    "gyr_n": "gyroscope_noise_density",
    "acc_n": "accelerometer_noise_density",
    "gyr_w": "gyroscope_random_walk",
    "acc_w": "accelerometer_random_walk",
}
# VINS-Fusion's noise values are standard deviations of one sample, so the densities depend on the
# IMU's rate, which its files do not state. A rate of 50 or 800 Hz is off by only a factor of two.
_ASSUMED_IMU_HZ = 200
_OPTIONAL_KEYS = (
    *_NOISE_KEYS,
    "td",
    "estimate_extrinsic",
    "imu_topic",
    "image0_topic",
    "image1_topic",
)


def read_vins_fusion(path: Path, cameras: Sequence[str]) -> dict[str, Section]:
    """Return the sensors of the main file at `path`, with at most the cameras that are named."""
    document = Section.load(path)
    check_foreign_file(document, _OPTIONAL_KEYS)
    if "estimate_extrinsic" in document and _choice(document, "estimate_extrinsic", 0, 1, 2) == 2:
        raise document.error(
            "'estimate_extrinsic' is 2, so the cameras' poses are not known; calibrate them, put "
            "them in body_T_cam0 and body_T_cam1, and set it to 0"
        )
    has_imu = _choice(document, "imu", 0, 1) == 1
    sensors = {
        name: _camera(path.parent, document, index, has_imu)
        for index, name in enumerate(cameras[: _choice(document, "num_of_cam", 1, 2)])
    }
    if has_imu:
        imu = {
            ours: document.positive_number(theirs) / math.sqrt(_ASSUMED_IMU_HZ)
            for theirs, ours in _NOISE_KEYS.items()
            if theirs in document
        }
        sensors["imu0"] = Section(document.source, imu | _topic(document, "imu_topic"))
    return sensors


def _choice(document: Section, key: str, *allowed: int) -> int:
    value = document.number(key)
    if value not in allowed:
        raise document.error(f"'{key}' is {value:g}, but must be {' or '.join(map(str, allowed))}")
    return int(value)


def _topic(document: Section, key: str) -> dict[str, Any]:
    return {"rostopic": document[key]} if document.entries.get(key) else {}


def _camera(folder: Path, document: Section, index: int, has_imu: bool) -> Section:
    """Return a camera's entries. Its body is the IMU if there is one, and otherwise the base."""
    file_key, topic_key = f"cam{index}_calib", f"image{index}_topic"
    file = folder / str(document[file_key] or "")
    if not file.is_file():
        raise document.error(f"'{file_key}' names {file}, but there is no such file")
    T_body_cam = read_pose(document.section(f"body_T_cam{index}"), "data")
    entries = {
        "T_imu_cam" if has_imu else "T_base_cam": T_body_cam.tolist(),
        TOPIC_KEY: topic_key,
        **_topic(document, topic_key),
        **_intrinsics(Section.load(file)),
    }
    if index == 0 and "td" in document:  # like Kalibr's shift, it is added to an image's stamp
        entries["timeshift_cam_imu"] = document.number("td")
    return Section(f"{document.source} and {file}", entries)


def _intrinsics(camera: Section) -> dict[str, Any]:
    """Restate a camera file, which is in the form of the library camodocal."""

    def numbers(group: str, *keys: str) -> list[float]:
        return [camera.section(f"{group}_parameters").number(key) for key in keys]

    match str(camera["model_type"]).upper():
        case "PINHOLE":
            model, intrinsics = "pinhole", numbers("projection", "fx", "fy", "cx", "cy")
            lens, coefficients = "radtan", numbers("distortion", "k1", "k2", "p1", "p2")
        case "MEI":
            model, intrinsics = "omni", numbers("mirror", "xi")
            intrinsics += numbers("projection", "gamma1", "gamma2", "u0", "v0")
            lens, coefficients = "radtan", numbers("distortion", "k1", "k2", "p1", "p2")
        case "KANNALA_BRANDT":
            model, intrinsics = "pinhole", numbers("projection", "mu", "mv", "u0", "v0")
            lens, coefficients = "equidistant", numbers("projection", "k2", "k3", "k4", "k5")
        case other:
            raise camera.error(f"model_type is '{other}'; use PINHOLE, MEI or KANNALA_BRANDT")
    return {
        "resolution": [camera.number("image_width"), camera.number("image_height")],
        "camera_model": model,
        "intrinsics": intrinsics,
        "distortion_model": lens,
        "distortion_coeffs": coefficients,
    }
