"""Puts a robot's measurements in the order that odometry needs, and screens out the unusable."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.robot.input_check import InputCheck
from mr_slam_descriptors.robot.odometry.external import ExternalOdometry
from mr_slam_descriptors.robot.odometry.odometry import Odometry
from mr_slam_descriptors.robot.stamp_smoothing import FrameRhythm, SampleRhythm
from mr_slam_descriptors.robot.stereo_pairing import StereoPairing
from mr_slam_descriptors.robot.timeline import Timeline
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample, Measurement, Playtime, Sample
from mr_slam_descriptors.sensors.rig import Rig

# A sample beyond these is corrupt. They are far above an IMU's range and the size of any site.
_MAX_RAD_S, _MAX_M_S2, _MAX_POSITION_M = 100.0, 1000.0, 100_000.0
# This allows for a quaternion that was written with few digits.
_MAX_QUATERNION_NORM_ERROR = 0.05
_MAX_STAMP_NS = 2**63 - 1  # the wire holds no later stamp, and no negative one
# These bound the memory used while one sensor lags behind the other. Larger values bridge more lag.
_MAX_WAITING_FRAMES = 100
_MAX_SAMPLE_LEAD_NS = 60_000_000_000
# A few frames may lack samples or a stereo partner at a recording's ends, which needs no warning.
_TOLERATED_FRAMES = 10
# The frame period is the median of this many steps. More resist gaps, and fewer follow a new rate.
_PERIOD_STEPS = 9


class Intake:
    """Holds each frame until the samples, an IMU's or the robot's own poses, have reached it."""

    def __init__(self, odometry: Odometry | ExternalOdometry, rig: Rig, faults: Faults) -> None:
        self._odometry, self._rig, self._faults = odometry, rig, faults
        self._source = "IMU" if rig.has_imu else "odometry"
        self._frames: deque[Frame] = deque()
        self._unused = 0  # frames that have come since the last one that went on
        self._badly_stamped = 0  # frames in a row whose stamps could not be used
        self._check = InputCheck(rig)
        self._begin_timelines()

    @property
    def waiting_for(self) -> str | None:
        """What must arrive before frames can reach the odometry, or None if they do."""
        if self._badly_stamped > _TOLERATED_FRAMES:
            return "images whose stamps rise, are in nanoseconds and are not negative"
        stalled = self._unused > 2 * _TOLERATED_FRAMES
        return f"{self._source} samples on the same clock as the images" if stalled else None

    def add(self, measurement: Measurement) -> Iterator[Frame]:
        """Take one measurement, and yield the frames that are now ready for the odometry."""
        measurement = self._check.checked_copy(measurement)
        if isinstance(measurement, Frame):
            self._add_frame(measurement)
        else:
            self._add_sample(measurement)
        if self._images.stepped_back or self._samples.stepped_back:
            self._odometry.rewind()
            self._frames.clear()
            self._begin_timelines()
        samples = self._odometry.samples
        while self._frames and samples.reaches(self._odometry.sample_time_ns(self._frames[0])):
            frame = self._frames.popleft()
            if samples.starts_by(self._odometry.sample_time_ns(frame)):
                self._unused = 0
                yield frame
            else:
                self._skip_uncovered(1)

    def finish(self) -> None:
        """Count the frames that still wait for samples as skipped."""
        self._skip_uncovered(len(self._frames) + self.pairing.held)

    def _begin_timelines(self) -> None:
        self._images = Timeline[Frame](self._faults, "images")
        self._samples = Timeline[Sample](self._faults, f"{self._source} samples")
        self._frame_rhythm, self.sample_rhythm = FrameRhythm(), SampleRhythm()
        self.pairing = StereoPairing(self._rig.cameras)
        self._last_sample: Sample | None = None
        self._playtime = Playtime()
        self._steps_ns: deque[int] = deque(maxlen=_PERIOD_STEPS)

    def _add_frame(self, frame: Frame) -> None:
        self._badly_stamped += 1
        if not 0 <= frame.stamp_ns <= _MAX_STAMP_NS:
            warning = f"skipping images with negative or oversized stamps, first {frame.stamp_ns}"
            self._faults.add(Fault.STRAY_STAMPS, warning)
            return
        if len(frame.images) < len(self._rig.cameras):
            warning = "using one camera where the second has no image with a stamp near enough"
            self._faults.add(Fault.UNPAIRED_FRAMES, warning, warn_at=_TOLERATED_FRAMES)
        for each in self._images.admit(frame):
            self._count_missing(each.stamp_ns)
            timed = replace(each, jitter_ns=self._frame_rhythm.jitter_ns(each.stamp_ns))
            self._frames += self.pairing.add(timed) if len(self._rig.cameras) > 1 else [timed]
            self._unused += 1
            self._badly_stamped = 0
        while len(self._frames) > _MAX_WAITING_FRAMES:
            self._frames.popleft()
            self._skip_uncovered(1)

    def _count_missing(self, stamp_ns: int) -> None:
        """Count the frames that are missing before this stamp, going by the usual frame period."""
        step_ns = self._playtime.advance(stamp_ns)
        if step_ns == 0:
            return
        self._steps_ns.append(step_ns)
        periods = int(step_ns / median(self._steps_ns) + 0.25)  # 1.75 periods count as two
        missing = periods - 1
        if missing > 0:
            warning = f"frames are missing, first {missing} before the stamp {stamp_ns}"
            self._faults.add(Fault.MISSING_FRAMES, warning, missing)

    def _add_sample(self, sample: Sample) -> None:
        if not _is_possible(sample):
            warning = f"skipping impossible {self._source} samples, first {sample}"
            self._faults.add(Fault.IMPOSSIBLE_SAMPLES, warning)
            return
        if sample == self._last_sample:
            self._faults.add(Fault.STRAY_STAMPS, f"skipping {self._source} samples that come twice")
            return
        self._last_sample = sample
        for each in self._samples.admit(self._calibrated(sample)):
            self._odometry.samples.append(each)
            if not self._frames:
                self._odometry.samples.forget_before(each.stamp_ns - _MAX_SAMPLE_LEAD_NS)

    def _calibrated(self, sample: Sample) -> Sample:
        """Return a sample on the camera's clock, with the intrinsics that the rig states."""
        rig, stamp_ns = self._rig, sample.stamp_ns - self._rig.time_shift_ns
        if not isinstance(sample, ImuSample):
            return sample._replace(stamp_ns=stamp_ns)
        gyro_rad_s = rig.gyro_gain @ sample.gyro_rad_s
        accel_m_s2 = rig.accel_gain @ sample.accel_m_s2 - rig.accel_bias_m_s2
        stamp_ns = self.sample_rhythm.restored_ns(stamp_ns)
        return ImuSample(stamp_ns, tuple(gyro_rad_s.tolist()), tuple(accel_m_s2.tolist()))

    def _skip_uncovered(self, count: int) -> None:
        warning = f"skipping images whose stamps lie outside the {self._source}'s"
        self._faults.add(Fault.UNCOVERED_FRAMES, warning, count, _TOLERATED_FRAMES)


def _is_possible(sample: Sample) -> bool:
    """Return whether a sample's values are finite and physically possible."""
    first, second = math.hypot(*sample[1]), math.hypot(*sample[2])
    if isinstance(sample, ImuSample):
        return first < _MAX_RAD_S and second < _MAX_M_S2
    return first < _MAX_POSITION_M and abs(second - 1) < _MAX_QUATERNION_NORM_ERROR
