"""Names the faults of the sensors that a trial run of the odometry has measured.

Each limit lies well above what the odometry finds on well-calibrated real recordings.
"""

from collections.abc import Iterator

import numpy as np

from mr_slam_descriptors.checks.findings import Finding, Severity
from mr_slam_descriptors.checks.trial_run import TrialRun
from mr_slam_descriptors.protocol.faults import Fault
from mr_slam_descriptors.robot.odometry import camera_clock
from mr_slam_descriptors.robot.odometry.calibration_error import EXTRINSICS, FOCAL_LENGTH, READOUT
from mr_slam_descriptors.robot.odometry.imu_intrinsics import ImuIntrinsics

_MAX_DOUBTED_S = 1.0
_MAX_BIAS_M_S2, _MAX_GYRO_GAIN, _MAX_ACCEL_GAIN = 0.25, 0.018, 0.02
_MAX_ACCEL_NOISE, _MAX_GYRO_NOISE = 0.04, 0.002  # per sqrt(Hz)
_MAX_STATED_NOISE_FACTOR = 2.0  # over the measured noise, which itself includes a wide margin
_MAX_DRIFT, _MAX_DRIFTED_S, _MAX_OFFSET_S = 2e-5, 0.005, 0.01
_MAX_JITTER_S, _MAX_READOUT_S = 0.0007, 0.005
_MAX_ROTATION_DEG, _MAX_STEREO_ROTATION_DEG, _MAX_FOCAL_ERROR = 0.7, 0.25, 0.012

_WRITE = "save the refined calibration with --write"
_FIXES = {
    Fault.BLIND_FRAMES: "check exposure, focus and lighting",
    Fault.CONTRADICTED_FRAMES: "fix the other problems first, and check that the rig is rigid",
    Fault.UNSCALED_FRAMES: "stand still or accelerate now and then, or add a second camera",
}


def check_sensors(trial: TrialRun) -> Iterator[Finding]:
    """Yield what the odometry has found wrong with the sensors and their calibration."""
    for doubt, doubted_ns in trial.doubted_ns.items():
        if doubted_ns * 1e-9 > _MAX_DOUBTED_S and doubt.fault in _FIXES:
            fact = f"For {doubted_ns * 1e-9:.1f} s the odometry cannot be trusted: {doubt.reason}"
            yield Finding(fact, _FIXES[doubt.fault])
    yield from _check_drivers(trial)
    if found := trial.odometry.calibration.settled:
        yield from _check_clock(trial, found.clock.terms)
        yield from _check_imu(found.imu)
        yield from _check_noise(trial)
        yield from _check_cameras(found.cameras)


def _check_drivers(trial: TrialRun) -> Iterator[Finding]:
    if lag := trial.intake.pairing.lag:
        yield Finding(
            f"The images of cam1 are {abs(lag)} frame(s) {'older' if lag > 0 else 'newer'} than "
            "those of cam0 with the same stamp",
            "have the driver pair them by their trigger; the odometry pairs them by content",
        )
    if batch_ns := trial.intake.sample_rhythm.batch_ns:
        yield Finding(
            f"The IMU's samples are stamped in batches, every {batch_ns * 1e-6:.0f} ms",
            "use the sensor's own stamps; the odometry spreads them evenly",
            Severity.NOTE,
        )


def _check_clock(trial: TrialRun, terms: np.ndarray) -> Iterator[Finding]:
    offset_s, drift = terms[camera_clock.OFFSET], terms[camera_clock.DRIFT]
    drifted_s = drift * trial.playtime.elapsed_ns * 1e-9
    if abs(drift) > _MAX_DRIFT and abs(drifted_s) > _MAX_DRIFTED_S:
        yield Finding(
            f"The IMU's clock drifts from the camera's by {drift * 1e6:+.0f} ppm, which is "
            f"{drifted_s * 1e3:+.0f} ms over this recording",
            "stamp both sensors by one clock, or turn on the driver's time synchronisation",
        )
    elif abs(offset_s) > _MAX_OFFSET_S:
        yield Finding(
            f"There is a time offset: the IMU's stamps are {offset_s:+.3f} s from the images'",
            f"set timeshift_cam_imu of cam0 to {trial.rig.time_shift_ns * 1e-9 + offset_s:.3f}",
        )
    jitter_s = np.std(trial.jitters_ns) * 1e-9 * (1 - terms[camera_clock.REAL_JITTER])
    if jitter_s > _MAX_JITTER_S:
        yield Finding(
            f"The images' stamps jitter by {jitter_s * 1e3:.1f} ms",
            "have the driver stamp each with the time of its exposure, and not of its arrival",
        )


def _check_imu(intrinsics: ImuIntrinsics) -> Iterator[Finding]:
    bias, gain_error = intrinsics.bias[3:], np.abs(intrinsics.gain_error)
    if (size := np.linalg.norm(bias)) > _MAX_BIAS_M_S2:
        yield Finding(
            f"The accelerometer is off by {size:.2f} m/s^2, or {(bias.round(2) + 0.0).tolist()} "
            "by axis, from a bias or an error of its scale",
            _WRITE,
        )
    for name, error, limit in (
        ("gyroscope", gain_error[:3].max(), _MAX_GYRO_GAIN),
        ("accelerometer", gain_error[3:].max(), _MAX_ACCEL_GAIN),
    ):
        if error > limit:
            yield Finding(f"The {name}'s scale or alignment is off by {error:.1%}", _WRITE)


def _check_noise(trial: TrialRun) -> Iterator[Finding]:
    gyro, accel = measured = np.median(trial.noise_densities, axis=0)
    sizes = f"{gyro:.2g} rad/s/sqrt(Hz) and {accel:.2g} m/s^2/sqrt(Hz)"
    if gyro > _MAX_GYRO_NOISE or accel > _MAX_ACCEL_NOISE:
        yield Finding(
            f"The IMU vibrates, with noise densities of {sizes}",
            "mount the rig on dampers, and turn on the IMU's own low-pass filter",
        )
    factor = (trial.rig.imu_noise.as_array()[:2] / measured).max()
    if factor > _MAX_STATED_NOISE_FACTOR:
        yield Finding(
            f"The calibration states up to {factor:.0f} times the IMU's noise, which is {sizes}",
            "leave the noise values out; the odometry measures them",
            Severity.NOTE,
        )


def _check_cameras(calibration: np.ndarray) -> Iterator[Finding]:
    first = calibration[0]
    if abs(first[READOUT]) > _MAX_READOUT_S:
        fact = (
            f"The camera has a rolling shutter, whose readout time is {first[READOUT] * 1e3:+.0f}"
        )
        yield Finding(f"{fact} ms from the calibration's", _WRITE)
    if (angle_deg := np.degrees(np.linalg.norm(first[EXTRINSICS]))) > _MAX_ROTATION_DEG:
        yield Finding(f"The extrinsics of cam0 are rotated by {angle_deg:.1f} degrees", _WRITE)
    if abs(error := first[FOCAL_LENGTH].item()) > _MAX_FOCAL_ERROR:
        yield Finding(f"The calibration's focal length is off by {error:+.1%}", _WRITE)
    angle_deg = np.degrees(np.linalg.norm((calibration[-1] - first)[EXTRINSICS]))
    if angle_deg > _MAX_STEREO_ROTATION_DEG:
        yield Finding(f"The two cameras have turned {angle_deg:.1f} degrees apart", _WRITE)
