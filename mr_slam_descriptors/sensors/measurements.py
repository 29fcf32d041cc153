"""The measurements of a robot's sensors."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

# A longer step between stamps is taken for a jump of the clock, and not for time that has passed.
MAX_PAUSE_NS = 2_000_000_000


class ImuSample(NamedTuple):
    """One reading of the gyroscope and the accelerometer, in the IMU's frame."""

    stamp_ns: int
    gyro_rad_s: tuple[float, ...]  # x y z
    accel_m_s2: tuple[float, ...]  # x y z; at rest it points up


class PoseSample(NamedTuple):
    """A pose of the robot's base from its own odometry, in a frame that has z up."""

    stamp_ns: int
    position_m: tuple[float, ...]  # x y z
    quaternion: tuple[float, ...]  # x y z w


@dataclass(frozen=True)
class Frame:
    """The grey images that a rig's cameras took at one instant."""

    stamp_ns: int
    images: tuple[np.ndarray, ...]  # (H, W) uint8 per camera; the second may be missing
    jitter_ns: int = 0  # how much later the stamp is than a steady rhythm; a robot sets this itself


Sample = ImuSample | PoseSample
Measurement = Sample | Frame


def in_order(*streams: Iterable[Measurement]) -> Iterator[Measurement]:
    """Merge streams that are each in order of time into one that is."""
    return heapq.merge(*streams, key=attrgetter("stamp_ns"))


class Playtime:
    """Measures how long a stream has run by its stamps, leaving out jumps of the clock."""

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
