"""Applies the odometry's estimate of the calibration's errors to a rig."""

from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from mr_slam_descriptors.numerics.geometry import from_vector
from mr_slam_descriptors.robot.odometry.calibration_error import (
    EXTRINSICS,
    READOUT,
    corrected_bearing,
)
from mr_slam_descriptors.robot.odometry.camera_clock import OFFSET
from mr_slam_descriptors.robot.odometry.self_calibration import SelfCalibration
from mr_slam_descriptors.sensors.camera import Camera
from mr_slam_descriptors.sensors.rig import Rig

_GRID = np.linspace(0.05, 0.95, 15)  # of the image's sides, where the lens is fitted
_LEAST_READOUT_S = 0.002  # a shorter estimate is taken for a global shutter


def refined_rig(rig: Rig, found: SelfCalibration) -> Rig:
    """Return the rig for which a filter that ran on `rig` would have nothing left to correct."""
    intrinsics, calibration = found.imu, found.cameras
    gain = np.eye(6) + intrinsics.gain_error
    offset = intrinsics.bias + intrinsics.gain_error @ intrinsics.usual_reading
    readout_s = rig.readout_s + calibration[0, READOUT]
    return replace(
        rig,
        cameras=tuple(map(_refined_camera, rig.cameras, calibration)),
        imu_noise=found.noise,
        time_shift_ns=rig.time_shift_ns + round(1e9 * found.clock.terms[OFFSET]),
        readout_s=readout_s if readout_s > _LEAST_READOUT_S else 0.0,
        gyro_gain=gain[:3, :3] @ rig.gyro_gain,
        accel_gain=gain[3:, 3:] @ rig.accel_gain,
        accel_bias_m_s2=gain[3:, 3:] @ rig.accel_bias_m_s2 + offset[3:],
    )


def _refined_camera(camera: Camera, terms: np.ndarray) -> Camera:
    """Turn a camera, and fit its intrinsics and two radial coefficients to the corrected rays."""
    pixels = np.stack(np.meshgrid(_GRID, _GRID), axis=-1).reshape(-1, 2) * camera.size
    bearings = camera.bearings(pixels)
    seen = np.isfinite(bearings[:, 0])
    lens_terms = terms.copy()
    lens_terms[EXTRINSICS] = 0
    observations = np.pad(bearings[seen], ((0, 0), (0, 3)))
    rays = np.array([corrected_bearing(each, lens_terms) for each in observations])
    radial_count = 0 if camera.projection.model in ("ds", "eucm") else 2

    def with_lens(values: np.ndarray) -> Camera:
        distortion = np.append(values[4:], camera.distortion[radial_count:])
        return replace(camera, intrinsics=values[:4], distortion=distortion)

    def residuals_px(values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(with_lens(values).pixels(rays) - pixels[seen]).ravel()

    start = np.append(camera.intrinsics, camera.distortion[:radial_count])
    fitted = with_lens(least_squares(residuals_px, start, x_scale="jac").x)
    turn = from_vector(np.append(terms[EXTRINSICS], np.zeros(3)))
    return replace(fitted, T_imu_cam=camera.T_imu_cam @ turn)
