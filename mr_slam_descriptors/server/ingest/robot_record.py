"""What the server has received from one robot."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from mr_slam_descriptors.protocol.records import WINDOW, Statistics, Uplink

_MAX_TRAFFIC_BINS = 512  # when there are more, they are made twice as long


class Packet(NamedTuple):
    """An uplink message, both as bytes and decoded."""

    data: bytes
    message: Uplink
    spent_bits: Counter[str]  # by content; the rest is headers


@dataclass
class RobotRecord:
    # By boot id and session number: the sequence that the session needs next.
    received: dict[tuple[int, int], int] = field(default_factory=dict)
    uplink_bits: Counter[str] = field(default_factory=Counter)  # by content, without the headers
    traffic: Counter[int] = field(default_factory=Counter)  # uplink bytes by its running time in s
    downlink_bytes: int = 0
    lost_messages: int = 0
    finished: bool = False  # its last message was the end of its stream
    _traffic_bin_s: int = 1
    _statistics_by_boot: dict[int, Statistics] = field(default_factory=dict)
    _early: dict[tuple[int, int, int], Packet] = field(default_factory=dict)  # all of one session

    @property
    def uplink_bytes(self) -> int:
        return self.traffic.total()

    @property
    def statistics(self) -> Statistics:
        """The statistics of all its boots together."""
        boots = [Statistics(), *self._statistics_by_boot.values()]
        frames = np.array([boot.frames for boot in boots])
        cpu_ms = frames @ np.array([boot.cpu_ms for boot in boots]) / max(frames.sum(), 1)
        faults = sum((Counter(boot.faults) for boot in boots), Counter[str]())
        duration_s = sum(boot.duration_s for boot in boots)
        return Statistics(int(frames.sum()), duration_s, tuple(cpu_ms.tolist()), faults)

    def take_in_order(self, packet: Packet, from_log: bool = False) -> Iterator[Packet]:
        """Yield the messages whose turn has come with this one. One that is early waits.

        A message from the log has had its turn, so whatever is missing before it was lost.
        """
        message = packet.message
        session = message.boot_id, message.session
        needed = self.received.setdefault(session, 0)
        oldest = message.sequence if from_log else message.oldest_held
        if oldest > needed:
            self.lost_messages += oldest - needed
            self.received[session] = needed = oldest
        key = *session, message.sequence
        self._count_traffic(message, len(packet.data))
        if key in self._early or not 0 <= message.sequence - needed < WINDOW:
            self.uplink_bits["resends"] += 8 * len(packet.data)
        else:
            self.uplink_bits.update(packet.spent_bits)
            self._early = {
                k: each for k, each in self._early.items() if k[:2] == session and k[2] >= needed
            }
            self._early[key] = packet
        while due := self._early.pop((*session, self.received[session]), None):
            self.received[session] += 1
            self._statistics_by_boot[message.boot_id] = due.message.statistics
            self.finished = due.message.keyframe is None
            yield due

    def early_bits(self, session: tuple[int, int]) -> int:
        """Return a bit for each message that waits, by how far it is ahead."""
        ahead = (key[2] - self.received[session] for key in self._early if key[:2] == session)
        return sum(1 << steps for steps in ahead if steps > 0)

    def to_json(self) -> dict[str, Any]:
        """Describe the record for a snapshot. Early messages are left out, and come again."""
        return {
            "received": [[*session, sequence] for session, sequence in self.received.items()],
            "uplink_bits": dict(self.uplink_bits),
            "traffic": list(self.traffic.items()),
            "traffic_bin_s": self._traffic_bin_s,
            "downlink_bytes": self.downlink_bytes,
            "lost_messages": self.lost_messages,
            "boots": [
                [boot_id, asdict(each)] for boot_id, each in self._statistics_by_boot.items()
            ],
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(
            received={
                (boot_id, number): sequence for boot_id, number, sequence in saved["received"]
            },
            uplink_bits=Counter(saved["uplink_bits"]),
            traffic=Counter(dict(saved["traffic"])),
            downlink_bytes=saved["downlink_bytes"],
            lost_messages=saved["lost_messages"],
            _traffic_bin_s=saved["traffic_bin_s"],
            _statistics_by_boot={boot_id: Statistics(**each) for boot_id, each in saved["boots"]},
        )

    def _count_traffic(self, message: Uplink, size: int) -> None:
        boots = self._statistics_by_boot.items()
        earlier_s = sum(each.duration_s for boot_id, each in boots if boot_id != message.boot_id)
        second = int(earlier_s + message.statistics.duration_s)
        self.traffic[second - second % self._traffic_bin_s] += size
        if len(self.traffic) > _MAX_TRAFFIC_BINS:
            self._traffic_bin_s *= 2
            finer, self.traffic = self.traffic, Counter()
            for second, total in finer.items():
                self.traffic[second - second % self._traffic_bin_s] += total
