"""Compares the camera's rotations with those of the gyroscope or the odometry.

This reveals a time offset, a wrong scale, and a wrong rotation in the camera's extrinsics.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.checks.findings import Finding, Severity
from mr_slam_descriptors.checks.visual_rotations import VisualRotations
from mr_slam_descriptors.sensors.rig import Rig

# The time offsets to try. Their step is well below the least offset that is reported.
_OFFSETS_S = np.arange(-2, 2.001, 0.005)
_MAX_OFFSET_S = 0.025  # the filter estimates a smaller one by itself
# With fewer rotations, or with less RMS spread about their mean, a fit would follow the noise.
_MIN_ROTATIONS, _MIN_SPREAD_RAD = 20, 0.004
_MAX_RELATIVE_RESIDUAL = 0.5  # unrelated rotations leave more than 1, and a perfect match leaves 0
_INLIER_SHARE = 0.9  # the rest are taken to be failures of the visual estimate
# Rotations about only two axes fit a reflection as well as a rotation. So a reflection is believed
# only if the weakest singular value of their correlation is at least this share of the strongest.
_MIN_THIRD_AXIS_SHARE = 0.02
# Tighter limits would find smaller mistakes, but also blame the visual estimate's own error.
_MAX_ANGLE_DEG, _MAX_SCALE_ERROR = 4.0, 0.15


@dataclass(frozen=True)
class _Fit:
    """The model body = scale * R_body_cam @ camera, for rotation vectors without their means.

    Removing the means removes the gyroscope's bias.
    """

    R_body_cam: np.ndarray  # (3, 3); a reflection if that fits better
    scale: float
    relative_residual: float  # the norm of the inliers' residuals, over that of their rotations


def check_rotations(
    visual: VisualRotations, stamps_ns: np.ndarray, integrated_rad: np.ndarray, rig: Rig
) -> Iterator[Finding]:
    """Yield the ways in which the body's rotations disagree with the camera's.

    `integrated_rad` (N, 3) is the body's angular velocity, in its own frame, integrated up to each
    of `stamps_ns`.
    """
    sensor = "gyroscope" if rig.has_imu else "odometry"
    camera = np.reshape(visual.rotations_rad, (-1, 3))
    if len(camera) < _MIN_ROTATIONS or np.linalg.norm(camera.std(axis=0)) < _MIN_SPREAD_RAD:
        yield Finding(
            f"The camera turns too little to compare with the {sensor}",
            "record half a minute in which the rig turns about each axis",
            Severity.NOT_CHECKED,
        )
        return
    times_s = (stamps_ns - stamps_ns[0]) * 1e-9
    intervals_s = (np.array(visual.intervals_ns) - stamps_ns[0]) * 1e-9

    def fit_at(offset_s: float) -> _Fit:
        at_ends = [np.interp(intervals_s + offset_s, times_s, axis) for axis in integrated_rad.T]
        body = np.column_stack([axis[:, 1] - axis[:, 0] for axis in at_ends])
        return _fit(camera, body)

    offset_s = min(_OFFSETS_S, key=lambda each: fit_at(each).relative_residual)
    fit = fit_at(offset_s)
    if fit.relative_residual > _MAX_RELATIVE_RESIDUAL:
        yield Finding(
            f"The {sensor} does not show the camera's turns at any time offset within 2 s",
            "check that both are of this rig and on one clock, and that the intrinsics are its own",
        )
        return
    error_s = offset_s - rig.time_shift_ns * 1e-9
    if abs(error_s) > _MAX_OFFSET_S:
        remedy = f"set timeshift_cam_imu of cam0 to {offset_s:.3f}"
        yield Finding(
            f"There is a time offset: the {sensor}'s stamps are {error_s:+.3f} s from the images'",
            remedy if rig.has_imu else "stamp both with the time at which they were measured",
        )
    yield from _check_scale(fit.scale, sensor)
    yield from _check_extrinsics(fit.R_body_cam, rig.cameras[0].T_imu_cam[:3, :3], camera, sensor)


def _fit(camera: np.ndarray, body: np.ndarray) -> _Fit:
    """Fit the model to two (N, 3) sets of rotation vectors, and once more without the outliers."""
    inliers = np.ones(len(camera), bool)
    for _ in range(2):
        w_cam = camera - camera[inliers].mean(axis=0)
        w_body = body - body[inliers].mean(axis=0)
        R_body_cam = _align(w_body[inliers], w_cam[inliers])
        scale = np.linalg.norm(w_body[inliers]) / np.linalg.norm(w_cam[inliers])
        scale += 1e-12  # a sensor that reads a constant would give zero
        residuals = np.linalg.norm(w_body @ R_body_cam / scale - w_cam, axis=1)
        inliers = residuals <= np.quantile(residuals, _INLIER_SHARE)
    relative_residual = np.linalg.norm(residuals[inliers]) / np.linalg.norm(w_cam[inliers])
    return _Fit(R_body_cam, float(scale), float(relative_residual))


def _align(w_body: np.ndarray, w_cam: np.ndarray) -> np.ndarray:
    """Return the rotation, or else the reflection, that best takes `w_cam` to `w_body`."""
    correlation = w_body.T @ w_cam
    is_reflection = (
        np.linalg.det(correlation) < 0 and 1 / np.linalg.cond(correlation) >= _MIN_THIRD_AXIS_SHARE
    )
    with warnings.catch_warnings():
        # A ground robot rotates about one axis only. SciPy warns that this leaves one angle free.
        warnings.simplefilter("ignore", UserWarning)
        if is_reflection:  # in three dimensions, every reflection is a negated rotation
            return -Rotation.align_vectors(-w_body, w_cam)[0].as_matrix()
        return Rotation.align_vectors(w_body, w_cam)[0].as_matrix()


def _check_scale(scale: float, sensor: str) -> Iterator[Finding]:
    if abs(np.radians(scale) - 1) < 2 * _MAX_SCALE_ERROR:
        yield Finding("The gyroscope is in degrees a second", "multiply it by pi / 180, for rad/s")
    elif abs(scale - 1) > _MAX_SCALE_ERROR:
        yield Finding(
            f"The {sensor} turns {scale:.2f} times as far as the images do",
            "check its range in the driver, and the focal length in the calibration",
        )


def _check_extrinsics(
    R_fitted: np.ndarray, R_calibrated: np.ndarray, rotations_rad: np.ndarray, sensor: str
) -> Iterator[Finding]:
    """Compare the calibrated rotation from camera to body with the fitted one."""

    def error_deg(R: np.ndarray) -> float:
        """Return the angle between R and the fit, as far as the recorded rotations show it.

        If they were all about one axis, an error about that axis does not count.
        """
        centred = rotations_rad - rotations_rad.mean(axis=0)
        chord = np.linalg.norm(centred @ (R - R_fitted).T) / np.linalg.norm(centred)
        return float(np.degrees(2 * np.arcsin(min(chord / 2, 1))))

    angle_deg = error_deg(R_calibrated)
    if np.linalg.det(R_fitted) < 0:
        yield Finding(
            f"The {sensor}'s axes are left-handed, or the image is mirrored",
            "look in the drivers for a negated axis, two swapped axes, or a flip",
        )
    elif angle_deg > _MAX_ANGLE_DEG and error_deg(R_calibrated.T) < _MAX_ANGLE_DEG:
        yield Finding(
            "The extrinsics of cam0 are inverted",
            "if the matrix is called T_cam_imu, call it T_imu_cam, and the other way round; "
            "T_BS and T_base_cam take points from the camera to the body",
        )
    elif angle_deg > _MAX_ANGLE_DEG:
        rounded = R_fitted.round(2) + 0.0  # adding zero turns -0.0 into 0.0
        yield Finding(
            f"The extrinsics of cam0 are rotated, by at least {angle_deg:.0f} degrees",
            "calibrate again. The camera's frame has x right, y down and z forward; its rotation "
            f"into the {sensor}'s frame is about {rounded.tolist()}",
        )
