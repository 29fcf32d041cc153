"""What a robot carries, and what it measures."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mr_slam_descriptors.camera import Camera


@dataclass(frozen=True)
class ImuNoise:
    """Continuous-time densities, named as in Kalibr's and EuRoC's files."""

    gyroscope_noise_density: float  # rad/s/sqrt(Hz)
    accelerometer_noise_density: float  # m/s^2/sqrt(Hz)
    gyroscope_random_walk: float  # rad/s^2/sqrt(Hz)
    accelerometer_random_walk: float  # m/s^3/sqrt(Hz)


@dataclass(frozen=True)
class Rig:
    cameras: tuple[Camera, ...]  # one or two; corners are found in the first
    imu_noise: ImuNoise
    time_shift_ns: int = 0  # what the IMU's clock reads when the cameras' reads zero


class ImuSample(NamedTuple):
    stamp_ns: int
    gyro_rad_s: tuple[float, ...]  # x y z
    accel_m_s2: tuple[float, ...]  # x y z; at rest it points up


@dataclass(frozen=True)
class Frame:
    stamp_ns: int
    images: tuple[np.ndarray, ...]  # (H, W) uint8 per camera; the second may be missing


def in_order(samples: Iterable[ImuSample], frames: Iterable[Frame]) -> Iterator[ImuSample | Frame]:
    return heapq.merge(samples, frames, key=attrgetter("stamp_ns"))
