"""Compares the camera's turns with the body's: in time, in size and in direction."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.checks.findings import Finding
from mr_slam_descriptors.checks.image_turns import ImageTurns
from mr_slam_descriptors.sensors.rig import Rig

_SHIFTS_S = np.arange(-2, 2.001, 0.005)
_MIN_TURNS, _MIN_TURN_RAD = 20, 0.004  # RMS, about the mean
_MAX_MISFIT = 0.5  # of the turns themselves
_MAX_SHIFT_S = 0.025  # the filter finds a smaller one by itself
_MAX_ANGLE_DEG, _MAX_SCALE_ERROR = 4.0, 0.15


@dataclass(frozen=True)
class _Fit:
    """body = scale * R_body_cam @ camera, after taking out each one's mean, and so the bias."""

    R_body_cam: np.ndarray  # (3, 3), a mirror if that fits far better
    scale: float
    misfit: float


def compare(
    images: ImageTurns, stamps_ns: np.ndarray, turned_rad: np.ndarray, rig: Rig
) -> Iterator[Finding]:
    """`turned_rad` (N, 3) adds up the body's turns, in its own frame, until each stamp."""
    source = "gyroscope" if rig.has_imu else "odometry"
    camera = np.reshape(images.turns_rad, (-1, 3))
    if len(camera) < _MIN_TURNS or np.linalg.norm(camera.std(axis=0)) < _MIN_TURN_RAD:
        advice = "record half a minute in which the rig turns about each axis"
        yield Finding(f"The camera turns too little to compare with the {source}", advice, False)
        return
    times_s, spans_s = ((np.array(t) - stamps_ns[0]) * 1e-9 for t in (stamps_ns, images.spans_ns))

    def fit_at(shift_s: float) -> _Fit:
        ends = np.array([np.interp(spans_s + shift_s, times_s, axis) for axis in turned_rad.T])
        return _fit(camera, (ends[..., 1] - ends[..., 0]).T)

    shift_s = min(_SHIFTS_S, key=lambda each: fit_at(each).misfit)
    if (fit := fit_at(shift_s)).misfit > _MAX_MISFIT:
        yield Finding(
            f"The {source} does not show the camera's turns at any time offset within 2 s",
            "check that both are of this rig and on one clock, and that the intrinsics are its own",
        )
        return
    if abs(error_s := shift_s - rig.time_shift_ns * 1e-9) > _MAX_SHIFT_S:
        remedy = f"set timeshift_cam_imu of cam0 to {shift_s:.3f}"
        yield Finding(
            f"There is a time offset: the {source}'s stamps are {error_s:+.3f} s from the images'",
            remedy if rig.has_imu else "stamp both with the time at which they were measured",
        )
    yield from _check_scale(fit.scale, source)
    yield from _check_mount(fit.R_body_cam, rig.cameras[0].T_imu_cam[:3, :3], camera, source)


def _fit(camera: np.ndarray, body: np.ndarray) -> _Fit:
    kept = np.ones(len(camera), bool)
    for _ in range(2):  # the second time without the worst tenth
        a, b = camera - camera[kept].mean(axis=0), body - body[kept].mean(axis=0)
        U, strengths, Vt = np.linalg.svd(b[kept].T @ a[kept])
        if np.linalg.det(U @ Vt) < 0 and strengths[2] < 0.02 * strengths[0]:
            U[:, 2] *= -1  # turns in a plane cannot tell a mirror from a rotation
        scale = np.linalg.norm(b[kept]) / np.linalg.norm(a[kept]) + 1e-12
        misses = np.linalg.norm(b @ U @ Vt / scale - a, axis=1)
        kept = misses <= np.quantile(misses, 0.9)
    return _Fit(U @ Vt, float(scale), float(np.linalg.norm(misses[kept]) / np.linalg.norm(a[kept])))


def _check_scale(scale: float, source: str) -> Iterator[Finding]:
    if abs(np.radians(scale) - 1) < 2 * _MAX_SCALE_ERROR:
        yield Finding("The gyroscope is in degrees a second", "multiply it by pi / 180, for rad/s")
    elif abs(scale - 1) > _MAX_SCALE_ERROR:
        yield Finding(
            f"The {source} turns {scale:.2f} times as far as the images do",
            "check its range in the driver, and the focal length in the calibration",
        )


def _check_mount(
    R_found: np.ndarray, R_given: np.ndarray, turns: np.ndarray, source: str
) -> Iterator[Finding]:
    def angle_deg(R: np.ndarray) -> float:
        """By which R misses the turns that there were. It may still be wrong about their axis."""
        centred = turns - turns.mean(axis=0)
        chord = np.linalg.norm(centred @ (R - R_found).T) / np.linalg.norm(centred)
        return float(np.degrees(2 * np.arcsin(min(chord / 2, 1))))

    if np.linalg.det(R_found) < 0:
        yield Finding(
            f"The {source}'s axes are left-handed, or the image is mirrored",
            "look in the drivers for a negated axis, two swapped axes, or a flip",
        )
    elif angle_deg(R_given) > _MAX_ANGLE_DEG and angle_deg(R_given.T) < _MAX_ANGLE_DEG:
        yield Finding(
            "The extrinsics of cam0 are inverted",
            "if the matrix is called T_cam_imu, call it T_imu_cam, and the other way round; "
            "T_BS and T_base_cam take points from the camera to the body",
        )
    elif angle_deg(R_given) > _MAX_ANGLE_DEG:
        yield Finding(
            f"The extrinsics of cam0 are rotated, by at least {angle_deg(R_given):.0f} degrees",
            "calibrate again. The camera's frame has x right, y down and z forward; its rotation "
            f"into the {source}'s frame is about {(R_found.round(2) + 0).tolist()}",
        )
