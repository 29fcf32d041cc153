"""Reads a recording once, and checks its streams."""

from collections.abc import Callable, Iterator

import numpy as np

from mr_slam_descriptors.checks.findings import Finding, Severity
from mr_slam_descriptors.checks.rotation_consistency import check_rotations
from mr_slam_descriptors.checks.sensor_faults import check_sensors
from mr_slam_descriptors.checks.trial_run import TrialRun
from mr_slam_descriptors.checks.visual_rotations import VisualRotations
from mr_slam_descriptors.numerics.geometry import GRAVITY_M_S2, from_row, inverse, to_vector
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.recordings.recording import Recording
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample, PoseSample, Sample
from mr_slam_descriptors.sensors.rig import Rig
from mr_slam_descriptors.sensors.stamp_units import wrong_unit

_MAX_ROTATIONS = 1200  # two minutes' worth; tracking further would only make the check slower
# A gap is longer than both of these. Shorter limits would report jitter, or a single lost sample.
_MIN_GAP_S, _MIN_GAP_PERIODS = 0.04, 3.5
# Slower sensors are reported, as the motion between their measurements gets too large to follow.
_MIN_CAMERA_HZ, _MIN_IMU_HZ, _MIN_ODOMETRY_HZ = 8, 40, 4
_MAX_POOR_FRAME_SHARE = 0.2  # a few textureless or unpaired frames are normal, and are survived
# The median acceleration may differ this much from 1 g. The rig's own motion accounts for some.
_GRAVITY_TOLERANCE, _UNIT_G_TOLERANCE = 0.18, 0.2
_MAX_FIXED_SHARE = 0.08  # of the corners; a few on distant things seem to stay put by chance
# Readings count as clipped if this many are equal to the largest, and that is about 2 g or more.
_MIN_CLIPPED, _CLIPPED_SHARE, _LEAST_RANGE_M_S2 = 4, 0.9999, 19.0


def inspect(
    recording: Recording, trial: TrialRun, on_frames: Callable[[int], None]
) -> Iterator[Finding]:
    """Yield the problems of a recording. `on_frames` is told how many frames have been read."""
    rig, faults = recording.calibration.rig, Faults()
    visual = VisualRotations(rig.cameras[0])
    frames_ns, samples, unpaired = [], [], 0
    for each in recording.read(faults):
        trial.add(each)
        if not isinstance(each, Frame):
            samples.append(each)
            continue
        frames_ns.append(each.stamp_ns)
        if len(each.images) < len(rig.cameras):
            unpaired += 1
        if len(visual.rotations_rad) < _MAX_ROTATIONS:
            visual.add(each)
        on_frames(len(frames_ns))

    for fault, count in faults.counts.items():
        fix = "they are skipped" if fault == Fault.DAMAGED_MESSAGES else "check the recorder"
        yield Finding(f"{count} {fault.replace('_', ' ')} ({faults.warnings[fault]})", fix)
    if mistakes := list(_check_units(frames_ns, [each.stamp_ns for each in samples], rig)):
        yield from mistakes  # every other check depends on the stamps
        return
    if negative := sum(stamp_ns < 0 for stamp_ns in frames_ns):
        fix = "they are skipped; add one offset to the stamps of all sensors"
        yield Finding(f"{negative} images have negative stamps", fix)
    yield from _check_stamps("The images", np.array(frames_ns), _MIN_CAMERA_HZ)
    if unpaired > _MAX_POOR_FRAME_SHARE * len(frames_ns):
        fix = "trigger and stamp both cameras together, or give --mono"
        yield Finding(f"{unpaired} images have no partner with a stamp near enough", fix)
    examined = len(visual.rotations_rad) + visual.textureless_frames
    if visual.textureless_frames > _MAX_POOR_FRAME_SHARE * examined:
        yield Finding("Many images show hardly any corners", "check exposure, focus and lighting")
    yield from _check_fixed_tracks(visual)
    yield from _check_samples(samples, np.array(frames_ns), visual, trial)


def _check_fixed_tracks(visual: VisualRotations) -> Iterator[Finding]:
    if visual.fixed_shares and (share := np.median(visual.fixed_shares)) > _MAX_FIXED_SHARE:
        yield Finding(
            f"{share:.0%} of the corners stay put in the image while the rest move, as on the "
            "robot's own body, dirt on the lens or a projector's dots",
            "move the camera or crop the image so that they are out of view, or turn the "
            "projector off",
        )


def _check_units(frames_ns: list[int], samples_ns: list[int], rig: Rig) -> Iterator[Finding]:
    source = "IMU's samples" if rig.has_imu else "odometry's poses"
    samples_unit = wrong_unit(samples_ns, ImuSample if rig.has_imu else PoseSample)
    for name, unit in (("images", wrong_unit(frames_ns, Frame)), (source, samples_unit)):
        if unit:
            yield Finding(f"The {name} seem to be stamped in {unit}", "stamp them in nanoseconds")


def _check_samples(
    samples: list[Sample], frames_ns: np.ndarray, visual: VisualRotations, trial: TrialRun
) -> Iterator[Finding]:
    """Check the IMU's samples or the odometry's poses, by themselves and against the images."""
    rig = trial.rig
    name = "The IMU's samples" if rig.has_imu else "The odometry's poses"
    # A row holds the gyroscope and the accelerometer, or else a position and a quaternion.
    width = 6 if rig.has_imu else 7
    rows = np.array([(*first, *second) for _, first, second in samples]).reshape(-1, width)
    stamps_ns = np.array([sample.stamp_ns for sample in samples], np.int64)
    valid = np.isfinite(rows).all(axis=1)
    if not rig.has_imu:
        valid &= rows[:, 3:].any(axis=1)  # a quaternion of zeros is no rotation
    if not valid.all():
        yield Finding(f"{name} include {(~valid).sum()} that hold no value", "check the driver")
    stamps_ns, rows = stamps_ns[valid], rows[valid]
    if len(rows) < 2 or stamps_ns.min() > frames_ns.max() or stamps_ns.max() < frames_ns.min():
        yield Finding(f"{name} do not overlap the images in time", "stamp both by one clock")
        return
    yield from _check_stamps(name, stamps_ns, _MIN_IMU_HZ if rig.has_imu else _MIN_ODOMETRY_HZ)
    stamps_ns, order = np.unique(stamps_ns, return_index=True)
    rows = rows[order]
    gross: list[Finding] = []
    if rig.has_imu:
        yield from _check_clipping(rows[:, 3:])
        gross += _check_gravity(float(np.median(np.linalg.norm(rows[:, 3:], axis=1))))
        mean_gyro_rad_s = (rows[1:, :3] + rows[:-1, :3]) / 2
        steps_rad = mean_gyro_rad_s * np.diff(stamps_ns)[:, None] * 1e-9
    else:
        poses = from_row(rows)
        steps_rad = to_vector(inverse(poses[:-1]) @ poses[1:])[:, :3]
    integrated_rad = np.vstack([np.zeros(3), steps_rad]).cumsum(axis=0)
    gross += check_rotations(visual, stamps_ns, integrated_rad, rig)
    yield from gross
    # After a gross mistake, the odometry would only blame something else.
    if not any(each.severity == Severity.PROBLEM for each in gross):
        yield from check_sensors(trial)


def _check_clipping(accel_m_s2: np.ndarray) -> Iterator[Finding]:
    """Check whether the accelerometer's largest reading comes again and again."""
    largest = np.abs(accel_m_s2).max()
    count = np.count_nonzero(np.abs(accel_m_s2) > _CLIPPED_SHARE * largest)
    if count >= _MIN_CLIPPED and largest > _LEAST_RANGE_M_S2:
        fact = f"The accelerometer saturates at {largest / GRAVITY_M_S2:.0f} g in {count} readings"
        yield Finding(fact, "choose a wider range in its driver, or mount the rig on dampers")


def _check_stamps(name: str, stamps_ns: np.ndarray, min_hz: float) -> Iterator[Finding]:
    """Check one sensor's stamps for their order, their gaps and their rate."""
    if unordered := int((np.diff(stamps_ns) <= 0).sum()):
        fix = "they are skipped; have the driver stamp each with the time of its measurement"
        yield Finding(f"{name} have {unordered} repeated or backward stamp(s)", fix)
    times_s = (np.unique(stamps_ns) - stamps_ns.min()) * 1e-9
    steps_s = np.diff(times_s)
    if not len(steps_s):
        return
    period_s = np.median(steps_s)
    gaps = np.count_nonzero(steps_s > max(_MIN_GAP_PERIODS * period_s, _MIN_GAP_S))
    if gaps:
        longest = steps_s.argmax()
        yield Finding(
            f"{name} have {gaps} gap(s), the longest of {steps_s[longest]:.2f} s at "
            f"{times_s[longest]:.1f} s",
            "record to a faster disk, with deeper queues or reliable QoS, or with smaller images",
        )
    if period_s > 1 / min_hz:
        yield Finding(f"{name} come at {1 / period_s:.1f} Hz", f"raise that above {min_hz} Hz")


def _check_gravity(median_accel: float) -> Iterator[Finding]:
    """Check the accelerometer's unit, by the median magnitude of its readings."""
    if abs(median_accel - 1) < _UNIT_G_TOLERANCE:
        yield Finding("The accelerometer is in g", f"multiply it by {GRAVITY_M_S2}, for m/s^2")
    elif abs(median_accel / GRAVITY_M_S2 - 1) > _GRAVITY_TOLERANCE:
        yield Finding(
            f"The accelerometer typically reads {median_accel:.2f}, not {GRAVITY_M_S2}",
            "it must be in m/s^2, with gravity left in",
        )
