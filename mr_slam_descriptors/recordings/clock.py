"""Orders a recording's rows in time, and tells a clock that steps back from unsorted rows.

A segment is the part of a sensor's rows between two backward steps of its clock.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mr_slam_descriptors.protocol.faults import Fault, Faults

Row = TypeVar("Row", bound=tuple[Any, ...])  # its first item is a stamp in nanoseconds
Item = TypeVar("Item")

_MIN_ROWS = 4  # fewer say too little about a rate
_MAX_BURST_ROWS = 16  # a period is measured across this many rows, as some drivers send bursts
# If more than this share of rows are older than the one before, the table is just unsorted.
# A shuffle gives a half, and a step of the clock gives a single row.
_SHUFFLED_SHARE = 0.2
_EDGE_ROWS = 3  # their median gives the start or end of a segment, whatever one outlier says
# Time that was recorded twice holds twice the usual number of rows, and other time holds it once.
_MIN_DOUBLED_DENSITY = 1.5
# A gap of more than this time, and more than this many periods, is not just a few dropped rows.
_MIN_GAP_NS, _MIN_GAP_PERIODS = 1_000_000_000, 3
# The stamps of two sensors at one moment differ by less than this. A larger tolerance would take
# an outlier for a step of the clock more often.
_SENSOR_SKEW_NS = 1_000_000_000


class _Span(NamedTuple):
    start_ns: int
    end_ns: int


def period_ns(stamps_ns: Sequence[int]) -> float | None:
    """Return the median period of the distinct stamps, or None if there are too few."""
    distinct = np.unique(np.array(stamps_ns, float))
    return _median_period(distinct) if len(distinct) >= _MIN_ROWS else None


def clock_steps(stamps_ns: Sequence[int]) -> list[int]:
    """Return the index of the first row after each backward step of the clock.

    Rows that are merely out of order make one regular series when they are sorted. The segments
    before and after a step do not: they cover the same time twice, or leave a gap between them.
    """
    stamps = np.array(stamps_ns, np.int64)
    descents = (np.flatnonzero(np.diff(stamps) < 0) + 1).tolist()
    if len(descents) > _SHUFFLED_SHARE * len(stamps):
        return []
    # A single outlier also makes a descent, but the rows around it do not follow.
    candidates = [
        i
        for i in descents
        if max(stamps[i], _robust_start(stamps[i:])) < min(stamps[i - 1], _robust_end(stamps[:i]))
    ]
    if not candidates:
        return []
    period = _median_period(stamps)
    neighbours = pairwise(np.split(stamps, candidates))
    return [
        index
        for index, (before, after) in zip(candidates, neighbours, strict=True)
        if _is_step(before, after, stamps, period)
    ]


def split_at_clock_steps(rows: Sequence[Row], source: Path, faults: Faults) -> list[list[Row]]:
    """Split a table into segments where its clock steps back, and sort each segment."""
    first_indices: dict[Row, int] = {}  # rows that were written twice are no sign of a step
    for index, row in enumerate(rows):
        first_indices.setdefault(row, index)
    indices = list(first_indices.values())
    steps = [indices[step] for step in clock_steps([row[0] for row in first_indices])]
    segments = [rows[start:end] for start, end in pairwise([0, *steps, len(rows)])]
    unsorted = sum(b[0] < a[0] for segment in segments for a, b in pairwise(segment))
    if unsorted:
        faults.add(Fault.STRAY_STAMPS, f"{source}: sorting rows that are out of order", unsorted)
    return [sorted(segment, key=itemgetter(0)) for segment in segments]


def interleave(
    stream: Iterable[Item], segments: Sequence[Sequence[Item]], stamp_ns: Callable[[Item], int]
) -> Iterator[Item]:
    """Merge a second sensor's segments into a stream by stamp, so that both step back together."""
    spans = deque(_Span(stamp_ns(segment[0]), stamp_ns(segment[-1])) for segment in segments)
    queues = deque(deque(segment) for segment in segments)
    previous_ns = None
    for item in stream:
        now_ns = stamp_ns(item)
        if len(spans) > 1 and _has_stepped(previous_ns or now_ns, now_ns, spans[0], spans[1]):
            spans.popleft()
            yield from queues.popleft()
        while queues and queues[0] and stamp_ns(queues[0][0]) <= now_ns:
            yield queues[0].popleft()
        yield item
        previous_ns = now_ns
    yield from chain(*queues)


def _median_period(stamps: np.ndarray) -> float:
    lag = min(max(len(stamps) // 8, 1), _MAX_BURST_ROWS)  # a short table gets a shorter lag
    return float(np.median(stamps[lag:] - stamps[:-lag])) / lag


def _robust_start(stamps: np.ndarray) -> int:
    edge = np.sort(stamps[:_EDGE_ROWS])
    return int(edge[len(edge) // 2])


def _robust_end(stamps: np.ndarray) -> int:
    return _robust_start(stamps[::-1])


def _is_step(before: np.ndarray, after: np.ndarray, all_stamps: np.ndarray, period: float) -> bool:
    """Return whether two runs of stamps cover some time twice, or leave a gap between them."""
    if min(len(before), len(after)) < _EDGE_ROWS:
        return False
    later_start = max(_robust_start(before), _robust_start(after))
    earlier_end = min(_robust_end(before), _robust_end(after))
    if later_start < earlier_end:
        both = np.concatenate([before, after])
        rows_in_overlap = np.count_nonzero((both > later_start) & (both <= earlier_end))
        return bool(rows_in_overlap * period > _MIN_DOUBLED_DENSITY * (earlier_end - later_start))
    between = all_stamps[(all_stamps >= earlier_end) & (all_stamps <= later_start)]
    longest_gap = np.diff(np.sort(between)).max(initial=0)
    return bool(longest_gap > max(_MIN_GAP_NS, _MIN_GAP_PERIODS * period))


def _has_stepped(previous_ns: int, now_ns: int, current: _Span, coming: _Span) -> bool:
    """Return whether a stream has passed from the other sensor's current segment to its next."""
    if now_ns < previous_ns:
        left_at_end = previous_ns > current.end_ns - _SENSOR_SKEW_NS
        arrived_at_start = abs(now_ns - coming.start_ns) < _SENSOR_SKEW_NS
        return left_at_end or arrived_at_start
    # A step of only a few of the stream's periods does not show in its stamps.
    stream_period_ns = now_ns - previous_ns
    is_small_step = coming.start_ns > current.end_ns - 2 * _EDGE_ROWS * stream_period_ns
    margin_ns = 0 if is_small_step else _SENSOR_SKEW_NS
    return current.end_ns + margin_ns < now_ns < coming.end_ns
