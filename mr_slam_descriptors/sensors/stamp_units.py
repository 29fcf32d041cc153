"""Recognises stamps that are not in nanoseconds, by the impossible rate that they imply."""

import math
from collections.abc import Iterable
from pathlib import Path

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample, PoseSample

# The highest credible rates. Stamps in microseconds make a sensor seem 1,000 times as fast, so
# they are recognised above 0.9, 20 and 4 Hz. Higher limits would miss them on slower sensors.
_MAX_RATE_HZ = {Frame: 900, ImuSample: 20_000, PoseSample: 4000}
# The usual rates, which only decide what a wrong unit is called.
_USUAL_RATE_HZ = {Frame: 20, ImuSample: 200, PoseSample: 20}
_UNITS_PER_SECOND = {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6}
_MIN_STAMPS = 4  # fewer say too little about a rate


def wrong_unit(stamps: Iterable[float], kind: type) -> str | None:
    """Return the likely unit of one sensor's stamps, if it cannot be nanoseconds.

    `kind` is the type of the sensor's measurements: Frame, ImuSample or PoseSample.
    """
    distinct = sorted(set(stamps))
    if len(distinct) < _MIN_STAMPS:
        return None
    # A driver may stamp a batch of samples all but alike, which would mislead a median step.
    # So this is the mean step, without the stamps at both ends, which may be outliers.
    margin = len(distinct) // 10
    inner = distinct[margin : len(distinct) - margin]
    period = float(inner[-1] - inner[0]) / (len(inner) - 1)
    if period >= 1e9 / _MAX_RATE_HZ[kind]:
        return None

    def distance_from_usual_rate(unit: str) -> float:
        rate_hz = _UNITS_PER_SECOND[unit] / period
        return abs(math.log(rate_hz / _USUAL_RATE_HZ[kind]))

    return min(_UNITS_PER_SECOND, key=distance_from_usual_rate)


def check_nanoseconds(stamps: Iterable[float], kind: type, source: Path | str) -> None:
    """Refuse the stamps of a file or topic if they cannot be nanoseconds."""
    if unit := wrong_unit(stamps, kind):
        raise InputError(
            f"{source}: the stamps are so close together that they seem to be in {unit}; "
            "convert them to nanoseconds"
        )
