"""Puts a robot's measurements in the order that odometry needs, and screens out the unusable."""

import logging
import math
from collections import deque
from collections.abc import Iterator

from mr_slam_descriptors.odometry.odometry import Odometry
from mr_slam_descriptors.sensors import Frame, ImuSample

_MAX_RAD_S, _MAX_M_S2 = 100.0, 1000.0
_MAX_WAITING_FRAMES = 100
_MAX_IMU_LEAD_NS = 60_000_000_000


class Intake:
    """Holds each frame until the IMU has reached it."""

    def __init__(self, odometry: Odometry, time_shift_ns: int, log: logging.Logger) -> None:
        self._odometry, self._imu = odometry, odometry.imu
        self._time_shift_ns, self._log = time_shift_ns, log
        self._frames: deque[Frame] = deque()
        self._newest_frame_ns = -1
        self._complaints: set[str] = set()

    def add(self, measurement: ImuSample | Frame) -> Iterator[Frame]:
        """Yields the frames that are now ready."""
        if isinstance(measurement, Frame):
            self._add_frame(measurement)
        else:
            self._add_sample(measurement)
        while self._frames and self._imu.reaches(self._odometry.imu_time_ns(self._frames[0])):
            frame = self._frames.popleft()
            if self._imu.starts_by(frame.stamp_ns):
                yield frame

    def _add_frame(self, frame: Frame) -> None:
        if frame.stamp_ns <= self._newest_frame_ns:
            self._complain("skipping images whose stamps repeat or go backwards")
            return
        if len(self._frames) == _MAX_WAITING_FRAMES:
            self._complain("skipping images, as no IMU sample is as recent as they are")
            self._frames.popleft()
        self._newest_frame_ns = frame.stamp_ns
        self._frames.append(frame)

    def _add_sample(self, sample: ImuSample) -> None:
        stamp_ns, gyro, accel = sample
        stamp_ns -= self._time_shift_ns
        if self._imu.reaches(stamp_ns):
            self._complain("skipping IMU samples whose stamps repeat or go backwards")
        elif not (math.hypot(*gyro) < _MAX_RAD_S and math.hypot(*accel) < _MAX_M_S2):
            self._complain("skipping IMU samples that no sensor could have measured")
        else:
            self._imu.append(ImuSample(stamp_ns, gyro, accel))
            if not self._frames:
                self._imu.forget_before(stamp_ns - _MAX_IMU_LEAD_NS)

    def _complain(self, complaint: str) -> None:
        if complaint not in self._complaints:
            self._complaints.add(complaint)
            self._log.warning(complaint)
