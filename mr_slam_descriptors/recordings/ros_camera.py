"""Restates ROS's intrinsics, from a camera file or a CameraInfo message, in Kalibr's keys."""

from typing import Any

import numpy as np

from mr_slam_descriptors.recordings.documents import Section

# A key of our own. If its value is true, the principal point may lie outside the image.
CROPPED = "cropped by a region of interest"

_ROI_KEYS = ("x_offset", "y_offset", "width", "height")


def camera_info_section(message: Any, source: str) -> Section:
    """Restate a CameraInfo message in the keys of a ROS camera file."""
    matrices = {"camera_matrix": "k", "distortion_coefficients": "d", "projection_matrix": "p"}
    if not hasattr(message, "k"):  # ROS 1 spells these fields in capitals
        matrices = {key: name.upper() for key, name in matrices.items()}
    entries = {key: {"data": list(getattr(message, name))} for key, name in matrices.items()}
    size = {"image_width": message.width, "image_height": message.height}
    window = {
        "binning_x": message.binning_x,
        "binning_y": message.binning_y,
        "roi": {key: getattr(message.roi, key) for key in _ROI_KEYS},
    }
    return Section(
        source, {**entries, **size, **window, "distortion_model": message.distortion_model}
    )


def in_kalibr_keys(camera: Section, rectified: bool) -> Section:
    """Restate a ROS camera file in Kalibr's keys.

    Rectified images have the intrinsics of the projection matrix, and no distortion.
    """
    if rectified:
        K = camera.section("projection_matrix").numbers("data", 12).reshape(3, 4)
        model, coefficients = "radtan", np.zeros(4)
    else:
        K = camera.section("camera_matrix").numbers("data", 9).reshape(3, 3)
        model = camera.entries.get("distortion_model") or "radtan"
        given = camera.section("distortion_coefficients")
        coefficients = given.numbers("data", 4, 5, 8) if given["data"] else np.zeros(4)
    # The matrices are of the whole sensor. As in image_geometry, crop first and then bin.
    offset, size = _region_of_interest(camera)
    binning = np.array(
        [max(_integer_or_zero(camera, key), 1) for key in ("binning_x", "binning_y")]
    )
    focal = np.diag(K)[:2] / binning
    centre = (K[:2, 2] - offset) / binning
    entries = {
        "resolution": (size // binning).tolist(),
        "intrinsics": [*focal.tolist(), *centre.tolist()],
        CROPPED: bool(offset.any() or (size != _sensor_size(camera)).any()),
        "distortion_model": model,
        "distortion_coeffs": coefficients.tolist(),
    }
    return Section(camera.source, entries)


def _region_of_interest(camera: Section) -> tuple[np.ndarray, np.ndarray]:
    """Return the region's offset and size, in pixels of the whole sensor.

    In ROS, a size of zero means the whole sensor.
    """
    roi = camera.section("roi") if "roi" in camera else Section(camera.source, {})
    offset, size = np.reshape([_integer_or_zero(roi, key) for key in _ROI_KEYS], (2, 2))
    return offset, np.where(size > 0, size, _sensor_size(camera))


def _sensor_size(camera: Section) -> np.ndarray:
    return np.concatenate([camera.numbers(key, 1) for key in ("image_width", "image_height")])


def _integer_or_zero(section: Section, key: str) -> int:
    return int(section.number(key)) if key in section else 0
