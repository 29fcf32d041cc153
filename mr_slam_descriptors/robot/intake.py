"""Puts a robot's measurements in the order that odometry needs, and screens out the unusable."""

import logging
import math
from collections import deque
from collections.abc import Iterator

from mr_slam_descriptors.odometry.odometry import Odometry
from mr_slam_descriptors.robot.timeline import Timeline
from mr_slam_descriptors.sensors import Frame, ImuSample, Rig

_MAX_RAD_S, _MAX_M_S2 = 100.0, 1000.0
_MAX_WAITING_FRAMES = 100
_MAX_IMU_LEAD_NS = 60_000_000_000
_NOTABLE_FRAMES = 10  # a few may lack the IMU or a partner at a recording's ends


class Intake:
    """Holds each frame until the IMU has reached it."""

    def __init__(self, odometry: Odometry, rig: Rig, log: logging.Logger) -> None:
        self._odometry, self._imu, self._rig, self._log = odometry, odometry.imu, rig, log
        self._frames: deque[Frame] = deque()
        self._complaints: set[str] = set()
        self._uncovered = self._unpaired = 0
        self._begin_timelines()

    def add(self, measurement: ImuSample | Frame) -> Iterator[Frame]:
        """Yields the frames that are now ready."""
        if isinstance(measurement, Frame):
            self._add_frame(measurement)
        else:
            self._add_sample(measurement)
        if self._images.stepped_back or self._samples.stepped_back:
            self._odometry.rewind()
            self._frames.clear()
            self._begin_timelines()
        while self._frames and self._imu.reaches(self._odometry.imu_time_ns(self._frames[0])):
            frame = self._frames.popleft()
            if self._imu.starts_by(frame.stamp_ns):
                yield frame
            else:
                self._skip_uncovered(1)

    def finish(self) -> None:
        self._skip_uncovered(len(self._frames))

    def _begin_timelines(self) -> None:
        complaint = "skipping {} whose stamps repeat or are out of order"
        self._images = Timeline[Frame](lambda: self._complain(complaint.format("images")))
        self._samples = Timeline[ImuSample](lambda: self._complain(complaint.format("IMU samples")))

    def _add_frame(self, frame: Frame) -> None:
        self._unpaired = self._unpaired + 1 if len(frame.images) < len(self._rig.cameras) else 0
        if self._unpaired == _NOTABLE_FRAMES:
            self._complain("using one camera, as the second has no images with the same stamps")
        self._frames.extend(self._images.admit(frame))
        while len(self._frames) > _MAX_WAITING_FRAMES:
            self._frames.popleft()
            self._skip_uncovered(1)

    def _add_sample(self, sample: ImuSample) -> None:
        stamp_ns, gyro, accel = sample
        if not (math.hypot(*gyro) < _MAX_RAD_S and math.hypot(*accel) < _MAX_M_S2):
            self._complain("skipping IMU samples that no sensor could have measured")
            return
        for each in self._samples.admit(ImuSample(stamp_ns - self._rig.time_shift_ns, gyro, accel)):
            self._imu.append(each)
            if not self._frames:
                self._imu.forget_before(each.stamp_ns - _MAX_IMU_LEAD_NS)

    def _skip_uncovered(self, count: int) -> None:
        self._uncovered += count
        if self._uncovered >= _NOTABLE_FRAMES:
            self._complain("skipping images whose stamps lie outside the IMU's")

    def _complain(self, complaint: str) -> None:
        if complaint not in self._complaints:
            self._complaints.add(complaint)
            self._log.warning(complaint)
