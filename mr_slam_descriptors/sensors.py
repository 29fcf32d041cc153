"""What a robot carries, and what it measures."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mr_slam_descriptors.camera import Camera

MAX_PAUSE_NS = 2_000_000_000


@dataclass(frozen=True)
class ImuNoise:
    """Continuous-time densities, named as in Kalibr's and EuRoC's files."""

    gyroscope_noise_density: float  # rad/s/sqrt(Hz)
    accelerometer_noise_density: float  # m/s^2/sqrt(Hz)
    gyroscope_random_walk: float  # rad/s^2/sqrt(Hz)
    accelerometer_random_walk: float  # m/s^3/sqrt(Hz)


NO_IMU = ImuNoise(0, 0, 0, 0)


@dataclass(frozen=True)
class Rig:
    """A robot without an IMU brings its own odometry, whose body then stands for the IMU."""

    cameras: tuple[Camera, ...]  # one or two; corners are found in the first
    imu_noise: ImuNoise = NO_IMU
    time_shift_ns: int = 0  # what the IMU's clock reads when the cameras' reads zero
    T_base_imu: np.ndarray = field(default_factory=lambda: np.eye(4))

    @property
    def has_imu(self) -> bool:
        return self.imu_noise != NO_IMU


class ImuSample(NamedTuple):
    stamp_ns: int
    gyro_rad_s: tuple[float, ...]  # x y z
    accel_m_s2: tuple[float, ...]  # x y z; at rest it points up


class PoseSample(NamedTuple):
    """From a robot's own odometry: its base, in a frame that has z up."""

    stamp_ns: int
    position_m: tuple[float, ...]  # x y z
    quaternion: tuple[float, ...]  # x y z w


@dataclass(frozen=True)
class Frame:
    stamp_ns: int
    images: tuple[np.ndarray, ...]  # (H, W) uint8 per camera; the second may be missing


Sample = ImuSample | PoseSample
Measurement = Sample | Frame


def in_order(*streams: Iterable[Measurement]) -> Iterator[Measurement]:
    return heapq.merge(*streams, key=attrgetter("stamp_ns"))


class Playtime:
    """How long a stream has run, by its stamps. A leap ahead or a step back takes no time."""

    def __init__(self, max_lag_ns: int = 0) -> None:
        """A stamp up to `max_lag_ns` behind the newest is from a slower sensor, not a step back."""
        self.elapsed_ns = 0
        self._max_lag_ns = max_lag_ns
        self._last_ns: int | None = None

    def advance(self, stamp_ns: int) -> int:
        """Return the time that has passed since the last stamp, which is never negative."""
        step_ns = 0 if self._last_ns is None else stamp_ns - self._last_ns
        if -self._max_lag_ns <= step_ns < 0:
            return 0
        if not 0 <= step_ns <= MAX_PAUSE_NS:
            step_ns = 0
        self.elapsed_ns, self._last_ns = self.elapsed_ns + step_ns, stamp_ns
        return step_ns
