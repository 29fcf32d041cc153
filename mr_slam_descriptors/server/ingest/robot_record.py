"""One robot, as the server has heard it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mr_slam_descriptors.protocol.records import WINDOW, Statistics, Uplink
from mr_slam_descriptors.server.map.session import Session


class Arrival(NamedTuple):
    data: bytes
    message: Uplink
    spent_bits: Counter[str]  # by content; the rest is headers


@dataclass
class RobotRecord:
    sessions: dict[tuple[int, int], Session] = field(default_factory=dict)  # by boot_id and number
    uplink_bits: Counter[str] = field(default_factory=Counter)  # by content, but for headers
    traffic: Counter[int] = field(default_factory=Counter)  # uplink bytes by second of its work
    downlink_bytes: int = 0
    lost_messages: int = 0
    finished: bool = False
    _statistics_by_boot: dict[int, Statistics] = field(default_factory=dict)  # by boot_id
    _earlier_s: float = 0.0  # the duration of the runs before the one last heard
    _boot_id: int | None = None
    _early: dict[tuple[int, int], Arrival] = field(default_factory=dict)  # by session and sequence

    @property
    def uplink_bytes(self) -> int:
        return self.traffic.total()

    @property
    def statistics(self) -> Statistics:
        """Of all its runs together."""
        runs = [Statistics(), *self._statistics_by_boot.values()]
        frames = np.array([boot_id.frames for boot_id in runs])
        cpu_ms = frames @ np.array([boot_id.cpu_ms for boot_id in runs]) / max(frames.sum(), 1)
        faults = np.sum([boot_id.faults for boot_id in runs], axis=0)
        duration_s = sum(boot_id.duration_s for boot_id in runs)
        return Statistics(
            int(frames.sum()), duration_s, tuple(cpu_ms.tolist()), tuple(faults.tolist())
        )

    def in_turn(self, session: Session, arrival: Arrival, saved: bool = False) -> Iterator[Arrival]:
        """The messages whose turn has come with this one. An early one waits.

        One that is `saved`, and read from the store, had its turn: whatever is missing was lost.
        """
        message = arrival.message
        if (first := message.sequence if saved else message.oldest_held) > session.received:
            self.lost_messages += first - session.received
            session.skip_to(first)
        key = session.index, message.sequence
        fresh = key not in self._early and 0 <= message.sequence - session.received < WINDOW
        self._count(message, len(arrival.data))
        self.uplink_bits += arrival.spent_bits if fresh else Counter(resends=8 * len(arrival.data))
        if fresh:
            self._early = {
                each: waiting
                for each, waiting in (self._early | {key: arrival}).items()
                if each[0] == session.index and each[1] >= session.received
            }
        while due := self._early.pop((session.index, session.received), None):
            session.received += 1
            self._statistics_by_boot[message.boot_id] = due.message.statistics
            self.finished = due.message.keyframe is None
            yield due

    def early(self, session: Session) -> int:
        """A bit for each message that waits, by how far it is ahead."""
        ahead = (n - session.received for index, n in self._early if index == session.index)
        return sum(1 << n for n in ahead if n > 0)

    def _count(self, message: Uplink, size: int) -> None:
        if message.boot_id != self._boot_id:
            others = (
                statistics
                for boot_id, statistics in self._statistics_by_boot.items()
                if boot_id != message.boot_id
            )
            self._boot_id, self._earlier_s = (
                message.boot_id,
                sum(each.duration_s for each in others),
            )
        self.traffic[int(self._earlier_s + message.statistics.duration_s)] += size
