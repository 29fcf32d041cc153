"""Tells a clock that steps back from rows that are out of order, and checks the stamps' unit."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.faults import Fault, Faults

Row = TypeVar("Row", bound=tuple[Any, ...])  # its first item is a stamp in nanoseconds
Item = TypeVar("Item")

# No such sensor is faster, and a usual one seems faster if its stamps are in microseconds.
MAX_CAMERA_HZ, MAX_IMU_HZ, MAX_POSE_HZ = 900, 20_000, 5000

_SECOND_NS = 1_000_000_000
_MIN_ROWS = 4  # to judge a rate by
_SHUFFLED_SHARE = 0.2  # of rows that are older than the one before; a shuffle gives a half
_EDGE_ROWS = 3  # their median places the end of a stretch, whatever one stray stamp says


def period_ns(stamps_ns: Sequence[int]) -> float | None:
    """The usual step between the distinct stamps, or None if there are too few."""
    distinct = np.unique(np.array(stamps_ns, float))
    return _usual_step(distinct) if len(distinct) >= _MIN_ROWS else None


def _usual_step(stamps: np.ndarray) -> float:
    lag = min(max(len(stamps) // 8, 1), 16)  # spans the bursts in which some drivers deliver
    return float(np.median(stamps[lag:] - stamps[:-lag])) / lag


def check_nanoseconds(stamps_ns: Sequence[int], max_hz: float, source: Path | str) -> None:
    """Refuse stamps so close together that they must be in a longer unit."""
    period = period_ns(stamps_ns)
    if period is None or period * max_hz >= _SECOND_NS:
        return
    units = {"microseconds": 1e3, "milliseconds": 1e6}
    fitting = (unit for unit, ns in units.items() if period * ns * max_hz >= _SECOND_NS)
    raise InputError(
        f"{source}: the stamps are {period:.6g} apart, so they seem to be in "
        f"{next(fitting, 'seconds')}; convert them to nanoseconds"
    )


def clock_steps(stamps_ns: Sequence[int]) -> list[int]:
    """The indices of the rows that are the first after the clock has stepped back.

    Rows that are merely out of order make one regular series when they are sorted. The stretches
    before and after a step do not: they cover the same time twice, or leave a gap between them.
    """
    stamps = np.array(stamps_ns, np.int64)
    descents = (np.flatnonzero(np.diff(stamps) < 0) + 1).tolist()
    if len(descents) > _SHUFFLED_SHARE * len(stamps):
        return []
    lasting = [
        i
        for i in descents
        if max(stamps[i], _start(stamps[i:])) < min(stamps[i - 1], _end(stamps[:i]))
    ]
    if not lasting:
        return []
    period, steps = _usual_step(stamps), []
    for index, (before, after) in zip(lasting, pairwise(np.split(stamps, lasting)), strict=True):
        start, end = max(_start(before), _start(after)), min(_end(before), _end(after))
        if start < end:
            both = np.concatenate([before, after])
            is_step = ((both > start) & (both <= end)).sum() * period > 1.5 * (end - start)
        else:
            gaps = np.diff(np.sort(stamps[(stamps >= end) & (stamps <= start)]))
            is_step = gaps.max(initial=0) > max(_SECOND_NS, 3 * period)
        if is_step and min(len(before), len(after)) >= _EDGE_ROWS:
            steps.append(index)
    return steps


def _start(stamps: np.ndarray) -> int:
    edge = np.sort(stamps[:_EDGE_ROWS])
    return int(edge[len(edge) // 2])


def _end(stamps: np.ndarray) -> int:
    return _start(stamps[::-1])


def stretches(rows: Sequence[Row], source: Path, faults: Faults) -> list[list[Row]]:
    """Split a table where its clock steps back, and sort each stretch."""
    first_places: dict[Row, int] = {}  # rows that were written twice are no sign of a step
    for place, row in enumerate(rows):
        first_places.setdefault(row, place)
    places = list(first_places.values())
    steps = [places[step] for step in clock_steps([row[0] for row in first_places])]
    parts = [rows[start:end] for start, end in pairwise([0, *steps, len(rows)])]
    if backward := sum(b[0] < a[0] for part in parts for a, b in pairwise(part)):
        faults.add(Fault.STRAY_STAMPS, f"{source}: sorting rows that are out of order", backward)
    return [sorted(part, key=itemgetter(0)) for part in parts]


def interleave(
    leader: Iterable[Item], followers: Sequence[Sequence[Item]], stamp_ns: Callable[[Item], int]
) -> Iterator[Item]:
    """Merge a second sensor's stretches into a stream by stamp, so that both step back together."""
    spans = deque((stamp_ns(each[0]), stamp_ns(each[-1])) for each in followers)
    queues = deque(deque(each) for each in followers)
    previous_ns = None
    for item in leader:
        now_ns = stamp_ns(item)
        if len(spans) > 1 and _has_stepped(previous_ns or now_ns, now_ns, spans[0], spans[1]):
            spans.popleft()
            yield from queues.popleft()
        while queues and queues[0] and stamp_ns(queues[0][0]) <= now_ns:
            yield queues[0].popleft()
        yield item
        previous_ns = now_ns
    yield from chain(*queues)


def _has_stepped(
    previous_ns: int, now_ns: int, current: tuple[int, int], coming: tuple[int, int]
) -> bool:
    """Whether the leader has passed from the follower's current span of time to its coming one."""
    if now_ns < previous_ns:
        return previous_ns > current[1] - _SECOND_NS or abs(now_ns - coming[0]) < _SECOND_NS
    # A step that is within a few of the leader's periods does not show in its stamps.
    is_short = coming[0] > current[1] - (now_ns - previous_ns) * 2 * _EDGE_ROWS
    return current[1] + (0 if is_short else _SECOND_NS) < now_ns < coming[1]
