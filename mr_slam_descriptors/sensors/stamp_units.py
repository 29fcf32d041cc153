"""Recognises stamps that are not in nanoseconds, by the impossible rate that they imply."""

from collections.abc import Iterable

import numpy as np

from mr_slam_descriptors.sensors.measurements import Frame, ImuSample, PoseSample

# The shortest credible periods: 4 kHz, and 40 kHz for an IMU. Stamps in microseconds fall below
# them at every rate that is of use, which is above 4 Hz, and above 40 Hz for an IMU.
_MIN_PERIOD_NS = {Frame: 250_000, PoseSample: 250_000, ImuSample: 25_000}
_MIN_STAMPS = 5


def wrong_unit(stamps: Iterable[float], kind: type) -> str | None:
    """Return the likely unit of one sensor's stamps, if it cannot be nanoseconds."""
    distinct = sorted(set(stamps))
    if len(distinct) < _MIN_STAMPS:
        return None
    # A driver may stamp a batch of samples all but alike, which would mislead a median step.
    # So this is the mean step, without the stamps at both ends, which may be outliers.
    margin = len(distinct) // 10
    period = np.diff(distinct[margin : len(distinct) - margin]).mean()
    if period >= _MIN_PERIOD_NS[kind]:
        return None
    if period <= 1:
        return "seconds"
    return "milliseconds" if period < _MIN_PERIOD_NS[kind] / 500 else "microseconds"
