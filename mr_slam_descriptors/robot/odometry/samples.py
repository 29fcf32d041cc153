"""The recent samples of an IMU, or of a robot's own odometry."""

from bisect import bisect_left, bisect_right
from itertools import pairwise

import numpy as np

from mr_slam_descriptors.sensors.measurements import Sample

_AVERAGED_NS = 10_000_000  # a longer time averages out more vibration, but lags behind the motion


class SampleBuffer:
    """Holds samples in order of time, and finds those that cover an interval."""

    def __init__(self) -> None:
        self._stamps_ns: list[int] = []
        self._values: list[tuple[float, ...]] = []

    def append(self, sample: Sample) -> None:
        self._stamps_ns.append(sample.stamp_ns)
        self._values.append((*sample[1], *sample[2]))

    def clear(self) -> None:
        self._stamps_ns, self._values = [], []

    def forget_before(self, stamp_ns: int) -> None:
        """Drop old samples, but keep the last one at or before the stamp, for interpolation."""
        count = max(bisect_right(self._stamps_ns, stamp_ns) - 1, 0)
        del self._stamps_ns[:count], self._values[:count]

    def starts_by(self, stamp_ns: int) -> bool:
        """Return whether there is a sample at or before the stamp."""
        return bool(self._stamps_ns) and self._stamps_ns[0] <= stamp_ns

    def reaches(self, stamp_ns: int) -> bool:
        """Return whether there is a sample at or after the stamp."""
        return bool(self._stamps_ns) and self._stamps_ns[-1] >= stamp_ns

    def longest_gap_ns(self, start_ns: int, end_ns: int) -> int:
        """Return the longest time between two consecutive samples that cover the interval."""
        return max(b - a for a, b in pairwise(self._stamps_ns[self._span(start_ns, end_ns)]))

    def between(self, start_ns: int, end_ns: int) -> np.ndarray:
        """Return the samples that cover the interval, including one at or beyond each end.

        Each row holds the seconds since `start_ns`, and then the sample's values.
        """
        span = self._span(start_ns, end_ns)
        samples = zip(self._stamps_ns[span], self._values[span], strict=True)
        return np.array([((stamp_ns - start_ns) * 1e-9, *values) for stamp_ns, values in samples])

    def mean_around(self, stamp_ns: int) -> np.ndarray:
        """Return the mean of the samples just before a stamp, and of the first one after it."""
        values = self._values[self._span(stamp_ns - _AVERAGED_NS, stamp_ns)]
        return np.array([sum(axis) for axis in zip(*values, strict=True)]) / len(values)

    def _span(self, start_ns: int, end_ns: int) -> slice:
        first = max(bisect_right(self._stamps_ns, start_ns) - 1, 0)
        return slice(first, max(bisect_left(self._stamps_ns, end_ns), first + 1) + 1)
