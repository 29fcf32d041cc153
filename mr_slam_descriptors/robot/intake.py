"""Puts a robot's measurements in the order that odometry needs, and screens out the unusable."""

import math
from collections import deque
from collections.abc import Iterator
from statistics import median

from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.robot.input_check import InputCheck
from mr_slam_descriptors.robot.odometry.external import ExternalOdometry
from mr_slam_descriptors.robot.odometry.odometry import Odometry
from mr_slam_descriptors.robot.timeline import Timeline
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample, Measurement, Playtime, Sample
from mr_slam_descriptors.sensors.rig import Rig

_MAX_RAD_S, _MAX_M_S2, _MAX_POSITION_M = 100.0, 1000.0, 100_000.0
_MAX_STAMP_NS = 2**63 - 1  # the wire holds no later stamp, and no negative one
_MAX_WAITING_FRAMES = 100
_MAX_SAMPLE_LEAD_NS = 60_000_000_000
_NOTABLE_FRAMES = 10  # a few may lack samples or a partner at a recording's ends
_TYPICAL_OF = 9  # the last steps between frames, whose median is their period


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
        if self._badly_stamped > _NOTABLE_FRAMES:
            return "images whose stamps rise, are in nanoseconds and are not negative"
        stalled = self._unused > 2 * _NOTABLE_FRAMES
        return f"{self._source} samples on the same clock as the images" if stalled else None

    def add(self, measurement: Measurement) -> Iterator[Frame]:
        """Yields the frames that are now ready."""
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
            if samples.starts_by(frame.stamp_ns):
                self._unused = 0
                yield frame
            else:
                self._skip_uncovered(1)

    def finish(self) -> None:
        self._skip_uncovered(len(self._frames))

    def _begin_timelines(self) -> None:
        self._images = Timeline[Frame](self._faults, "images")
        self._samples = Timeline[Sample](self._faults, f"{self._source} samples")
        self._playtime = Playtime()
        self._steps_ns: deque[int] = deque(maxlen=_TYPICAL_OF)

    def _add_frame(self, frame: Frame) -> None:
        self._badly_stamped += 1
        if not 0 <= frame.stamp_ns <= _MAX_STAMP_NS:
            complaint = f"skipping images with negative or oversized stamps, first {frame.stamp_ns}"
            self._faults.add(Fault.STRAY_STAMPS, complaint)
            return
        if len(frame.images) < len(self._rig.cameras):
            complaint = "using one camera where the second has no image with the same stamp"
            self._faults.add(Fault.UNPAIRED_FRAMES, complaint, notable=_NOTABLE_FRAMES)
        for each in self._images.admit(frame):
            self._count_missing(each.stamp_ns)
            self._frames.append(each)
            self._unused, self._badly_stamped = self._unused + 1, 0
        while len(self._frames) > _MAX_WAITING_FRAMES:
            self._frames.popleft()
            self._skip_uncovered(1)

    def _count_missing(self, stamp_ns: int) -> None:
        if not (step_ns := self._playtime.advance(stamp_ns)):
            return
        self._steps_ns.append(step_ns)
        if (missing := int(step_ns / median(self._steps_ns) + 0.25) - 1) > 0:
            complaint = f"frames are missing, first {missing} before the stamp {stamp_ns}"
            self._faults.add(Fault.MISSING_FRAMES, complaint, missing)

    def _add_sample(self, sample: Sample) -> None:
        if not _is_possible(sample):
            complaint = f"skipping impossible {self._source} samples, first {sample}"
            self._faults.add(Fault.IMPOSSIBLE_SAMPLES, complaint)
            return
        shifted = type(sample)(sample.stamp_ns - self._rig.time_shift_ns, sample[1], sample[2])
        for each in self._samples.admit(shifted):
            self._odometry.samples.append(each)
            if not self._frames:
                self._odometry.samples.forget_before(each.stamp_ns - _MAX_SAMPLE_LEAD_NS)

    def _skip_uncovered(self, count: int) -> None:
        complaint = f"skipping images whose stamps lie outside the {self._source}'s"
        self._faults.add(Fault.UNCOVERED_FRAMES, complaint, count, _NOTABLE_FRAMES)


def _is_possible(sample: Sample) -> bool:
    first, second = math.hypot(*sample[1]), math.hypot(*sample[2])
    if isinstance(sample, ImuSample):
        return first < _MAX_RAD_S and second < _MAX_M_S2
    return first < _MAX_POSITION_M and abs(second - 1) < 0.05
