"""Reads a recording once, and checks its streams."""

from collections.abc import Callable, Iterator

import numpy as np

from mr_slam_descriptors.checks.agreement import compare
from mr_slam_descriptors.checks.findings import Finding
from mr_slam_descriptors.checks.image_turns import ImageTurns
from mr_slam_descriptors.numerics.geometry import GRAVITY_M_S2, from_row, inverse, to_vector
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.recordings.recording import Recording
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample, PoseSample
from mr_slam_descriptors.sensors.rig import Rig
from mr_slam_descriptors.sensors.stamp_units import wrong_unit

_MAX_TURNS = 1200  # two minutes' worth
_LEAST_GAP_S, _GAP_PERIODS = 0.04, 3.5
_MIN_CAMERA_HZ, _MIN_IMU_HZ, _MIN_ODOMETRY_HZ = 8, 40, 4
_MAX_SHARE = 0.2  # of frames that may be bare or unpaired


def inspect(recording: Recording, on_frames: Callable[[int], None]) -> Iterator[Finding]:
    rig, faults = recording.calibration.rig, Faults()
    images, frames_ns, samples, unpaired = ImageTurns(rig.cameras[0]), [], [], 0
    for each in recording.read(faults):
        if not isinstance(each, Frame):
            samples.append(each)
            continue
        frames_ns.append(each.stamp_ns)
        unpaired += len(each.images) < len(rig.cameras)
        if len(images.turns_rad) < _MAX_TURNS:
            images.add(each)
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
    if unpaired > _MAX_SHARE * len(frames_ns):
        fix = "trigger and stamp both cameras together, or give --mono"
        yield Finding(f"{unpaired} images have no partner with the same stamp", fix)
    if images.bare_frames > _MAX_SHARE * (len(images.turns_rad) + images.bare_frames):
        yield Finding("Many images show hardly any corners", "check exposure, focus and lighting")
    rows = np.array([(*each[1], *each[2]) for each in samples]).reshape(-1, 7 - rig.has_imu)
    stamps_ns = np.array([each.stamp_ns for each in samples], np.int64)
    yield from _check_samples(stamps_ns, rows, np.array(frames_ns), images, rig)


def _check_units(frames_ns: list[int], samples_ns: list[int], rig: Rig) -> Iterator[Finding]:
    source = "IMU's samples" if rig.has_imu else "odometry's poses"
    samples_unit = wrong_unit(samples_ns, ImuSample if rig.has_imu else PoseSample)
    for name, unit in (("images", wrong_unit(frames_ns, Frame)), (source, samples_unit)):
        if unit:
            yield Finding(f"The {name} seem to be stamped in {unit}", "stamp them in nanoseconds")


def _check_samples(
    stamps_ns: np.ndarray, rows: np.ndarray, frames_ns: np.ndarray, images: ImageTurns, rig: Rig
) -> Iterator[Finding]:
    name = "The IMU's samples" if rig.has_imu else "The odometry's poses"
    sound = np.isfinite(rows).all(axis=1) & (rig.has_imu or rows[:, 3:].any(axis=1))
    if not sound.all():
        yield Finding(f"{name} include {(~sound).sum()} that hold no value", "check the driver")
    stamps_ns, rows = stamps_ns[sound], rows[sound]
    if len(rows) < 2 or stamps_ns.min() > frames_ns.max() or stamps_ns.max() < frames_ns.min():
        yield Finding(f"{name} do not overlap the images in time", "stamp both by one clock")
        return
    yield from _check_stamps(name, stamps_ns, _MIN_IMU_HZ if rig.has_imu else _MIN_ODOMETRY_HZ)
    stamps_ns, order = np.unique(stamps_ns, return_index=True)
    rows = rows[order]
    if rig.has_imu:
        yield from _check_gravity(float(np.median(np.linalg.norm(rows[:, 3:], axis=1))))
        steps = (rows[1:, :3] + rows[:-1, :3]) / 2 * np.diff(stamps_ns)[:, None] * 1e-9
    else:
        poses = from_row(rows)
        steps = to_vector(inverse(poses[:-1]) @ poses[1:])[:, :3]
    yield from compare(images, stamps_ns, np.vstack([np.zeros(3), steps]).cumsum(axis=0), rig)


def _check_stamps(name: str, stamps_ns: np.ndarray, least_hz: float) -> Iterator[Finding]:
    if stray := int((np.diff(stamps_ns) <= 0).sum()):
        fix = "they are skipped; have the driver stamp each with the time of its measurement"
        yield Finding(f"{name} have {stray} repeated or backward stamp(s)", fix)
    times_s = (np.unique(stamps_ns) - stamps_ns.min()) * 1e-9
    if not len(steps_s := np.diff(times_s)):
        return
    period_s = np.median(steps_s)
    if gaps := int((steps_s > max(_GAP_PERIODS * period_s, _LEAST_GAP_S)).sum()):
        longest = steps_s.argmax()
        yield Finding(
            f"{name} have {gaps} gap(s), the longest of {steps_s[longest]:.2f} s at "
            f"{times_s[longest]:.1f} s",
            "record to a faster disk, with deeper queues or reliable QoS, or with smaller images",
        )
    if period_s > 1 / least_hz:
        yield Finding(f"{name} come at {1 / period_s:.1f} Hz", f"raise that above {least_hz} Hz")


def _check_gravity(typical: float) -> Iterator[Finding]:
    if abs(typical - 1) < 0.2:
        yield Finding("The accelerometer is in g", f"multiply it by {GRAVITY_M_S2}, for m/s^2")
    elif abs(typical / GRAVITY_M_S2 - 1) > 0.15:
        yield Finding(
            f"The accelerometer typically reads {typical:.2f}, not {GRAVITY_M_S2}",
            "it must be in m/s^2, with gravity left in",
        )
