"""Converts between a camera's model and its entries in a calibration file, in Kalibr's keys."""

from typing import Any

import numpy as np

from mr_slam_descriptors.recordings.documents import Section, agree
from mr_slam_descriptors.recordings.ros_camera import CROPPED
from mr_slam_descriptors.sensors.camera import Camera
from mr_slam_descriptors.sensors.projection import MODEL_PARAMETERS, Projection

# For each camera model, its distortion models with the numbers of coefficients that they take.
_DISTORTION_MODELS: dict[str, dict[str, tuple[int, ...]]] = {
    "pinhole": {
        **dict.fromkeys(
            ("radial-tangential", "radtan", "plumb_bob", "rational_polynomial"), (4, 5, 8)
        ),
        "none": (),
        "equidistant": (4,),
    },
    "omni": {"radial-tangential": (4,), "radtan": (4,), "none": ()},
    "ds": {"none": ()},
    "eucm": {"none": ()},
}
# These limits catch typing errors. They are wider than any usual camera needs.
_MIN_SIDE_PX, _MAX_SIDE_PX = 64, 8192


def read_camera(section: Section, T_imu_cam: np.ndarray) -> Camera:
    """Check a camera's intrinsics, and build its model."""
    if "intrinsics" not in section:
        raise section.error("'intrinsics' is missing; add it, or put a ROS camera file beside it")
    projection, intrinsics = _projection(section)
    size = section.numbers("resolution", 2)
    if size.min() < _MIN_SIDE_PX or size.max() > _MAX_SIDE_PX:
        raise section.error(f"each side of the resolution must be {_MIN_SIDE_PX} to {_MAX_SIDE_PX}")
    resolution = int(size[0]), int(size[1])
    has_valid_centre = _has_centre_inside(intrinsics, resolution) or section.entries.get(CROPPED)
    if intrinsics[:2].min() <= 0 or not has_valid_centre:
        raise section.error(
            f"intrinsics {intrinsics.tolist()} contradict the resolution {size[0]:g}x{size[1]:g}; "
            "expected positive [fx, fy, cx, cy], with the centre inside the image"
        )
    distortion, equidistant = _distortion(section, projection.model)
    return Camera(T_imu_cam, resolution, intrinsics, distortion, equidistant, projection)


def intrinsics_entries(camera: Camera) -> dict[str, Any]:
    """Return the entries from which `read_camera` builds this camera."""
    model = camera.projection.model
    parameters = [float(getattr(camera.projection, name)) for name in MODEL_PARAMETERS[model]]
    if "radtan" not in _DISTORTION_MODELS[model]:
        lens = "none"
    elif camera.equidistant:
        lens = "equidistant"
    else:
        lens = "radtan" if len(camera.distortion) == 4 else "rational_polynomial"
    entries: dict[str, Any] = {
        "resolution": list(camera.size),
        "camera_model": model,
        "intrinsics": parameters + camera.intrinsics.tolist(),
        "distortion_model": lens,
        "distortion_coeffs": [] if lens == "none" else camera.distortion.tolist(),
    }
    if not _has_centre_inside(camera.intrinsics, camera.size):
        entries[CROPPED] = True
    return entries


def _has_centre_inside(intrinsics: np.ndarray, size: tuple[int, int]) -> bool:
    return bool((intrinsics[2:] > 0).all() and (intrinsics[2:] < size).all())


def _projection(section: Section) -> tuple[Projection, np.ndarray]:
    """Split Kalibr's `intrinsics` into the projection, and fx fy cx cy."""
    model = str(section.entries.get("camera_model", "pinhole"))
    if model not in MODEL_PARAMETERS:
        raise section.error(f"camera_model is '{model}'; use one of {', '.join(MODEL_PARAMETERS)}")
    names = MODEL_PARAMETERS[model]
    layout = f"camera_model '{model}' has the intrinsics [{', '.join([*names, 'fx, fy, cx, cy'])}]"
    values = section.numbers("intrinsics", len(names) + 4, hint=layout)
    projection = Projection(model, **dict(zip(names, values[:-4].tolist(), strict=True)))
    for name, is_valid, allowed in (
        ("xi", projection.xi > -1, "above -1"),
        ("alpha", 0 <= projection.alpha < 1, "at least 0 and below 1"),
        ("beta", projection.beta > 0, "positive"),
    ):
        if not is_valid:
            found = getattr(projection, name)
            raise section.error(f"{layout}; {name} is {found:g}, but must be {allowed}")
    return projection, values[-4:]


def _distortion(section: Section, model: str) -> tuple[np.ndarray, bool]:
    """Return 4 or 8 distortion coefficients, and whether they are those of an equidistant lens."""
    lens, allowed = str(section["distortion_model"]), _DISTORTION_MODELS[model]
    if lens not in allowed:
        raise section.error(
            f"distortion_model is '{lens}'; camera_model '{model}' takes {', '.join(allowed)}"
        )
    kalibr_key, euroc_key = "distortion_coeffs", "distortion_coefficients"
    if (
        kalibr_key in section
        and euroc_key in section
        and not agree(section[euroc_key], section[kalibr_key])
    ):
        raise section.error(f"'{kalibr_key}' contradicts '{euroc_key}'; keep only one")
    if lens == "none":
        return np.zeros(4), False
    coefficients = section.numbers(
        euroc_key if euroc_key in section else kalibr_key, *allowed[lens]
    )
    if len(coefficients) == 5:  # plumb_bob is the rational model with a denominator of 1
        coefficients = np.pad(coefficients, (0, 3))
    return coefficients, lens == "equidistant"
