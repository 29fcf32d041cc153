"""Holds each message until the server acknowledges it, and paces what goes out."""

import logging
from dataclasses import replace

from mr_slam_descriptors.protocol.codec import encode
from mr_slam_descriptors.protocol.records import Correction, Uplink

CAPACITY = 5000  # over half an hour of flight
_LEAST_GAP_NS, _TICK_NS = 50_000_000, 100_000_000
_PATIENCE_NS = 2_000_000_000


class Outbox:
    """Go-back-N: when the oldest message goes unanswered, sending starts again from it.

    Everything that goes out, resends too, is paced to the budget.
    """

    def __init__(self, log: logging.Logger, bytes_per_s: int) -> None:
        self._log, self._bytes_per_s = log, bytes_per_s
        self._held: list[Uplink] = []
        self._sent = 0  # how many of those are on their way
        self._next_send_ns = -_TICK_NS
        self._deadline_ns: int | None = None
        self._overflowing = False

    def __len__(self) -> int:
        return len(self._held)

    def put(self, message: Uplink) -> int:
        """Returns the size of the message."""
        full = len(self._held) == CAPACITY
        if full:
            if not self._overflowing:
                self._log.warning("the server is not answering; the oldest keyframes are dropped")
            self._release(1)
        self._overflowing = full
        self._held.append(message)
        return len(encode(message))

    def acknowledge(self, correction: Correction) -> None:
        """Release what the server has. A later session waits until the earlier is through."""
        done = 0
        for message in self._held:
            if message.session != correction.session or message.sequence >= correction.received:
                break
            done += 1
        if done:
            self._release(done)
            self._deadline_ns = None

    def tick(self, now_ns: int) -> bytes | None:
        if self._deadline_ns is not None and now_ns >= self._deadline_ns:
            self._sent, self._deadline_ns = 0, None
        if self._held and self._deadline_ns is None:
            self._deadline_ns = now_ns + _PATIENCE_NS
        if now_ns < self._next_send_ns or self._sent == len(self._held):
            return None
        oldest, message = self._held[0], self._held[self._sent]
        if message.session != oldest.session:
            return None
        data = encode(replace(message, oldest_held=oldest.sequence))
        # Time that a late tick has lost is made good, so that ticks do not eat into the budget.
        due_ns = max(self._next_send_ns, now_ns - _TICK_NS)
        self._next_send_ns = due_ns + max(10**9 * len(data) // self._bytes_per_s, _LEAST_GAP_NS)
        self._sent += 1
        return data

    def _release(self, count: int) -> None:
        del self._held[:count]
        self._sent = max(self._sent - count, 0)
