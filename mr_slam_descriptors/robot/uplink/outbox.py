"""Holds each message until the server acknowledges it, and paces what goes out."""

from dataclasses import dataclass, replace

from mr_slam_descriptors.protocol.codec import encode
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.protocol.records import WINDOW, Correction, Uplink
from mr_slam_descriptors.robot.uplink.backlog import Backlog

# Whatever the budget, a robot sends at most 20 messages a second, well below the server's limit.
_MIN_GAP_NS = 50_000_000
# This is the longest time that is expected between two calls of `tick`.
_TICK_NS = 100_000_000
# A shorter timeout repairs a loss sooner, but resends more of what was only delayed.
_RESEND_NS = 2_000_000_000
# After three timeouts without any reply, the link counts as down.
_SILENCE_NS = 3 * _RESEND_NS


@dataclass
class _Pending:
    """A message that has been sent, but that the server has not yet stored."""

    message: Uplink
    due_ns: int  # when it goes out again
    arrived: bool = False  # the server holds it, but cannot store it before an earlier one


class Outbox:
    """Delivers messages by selective-repeat ARQ, and paces them and their resends to the budget."""

    def __init__(self, faults: Faults, bytes_per_s: int) -> None:
        self._backlog, self._bytes_per_s = Backlog(faults), bytes_per_s
        self._pending: list[_Pending] = []  # all of one session
        self._now_ns = self._answered_ns = 0
        self._next_send_ns = -_TICK_NS

    def __len__(self) -> int:
        return len(self._pending) + len(self._backlog)

    @property
    def unanswered(self) -> bool:
        """Whether the server has been silent so long that the link is taken to be down."""
        return bool(self._pending) and self._now_ns - self._answered_ns > _SILENCE_NS

    def put(self, message: Uplink) -> None:
        self._backlog.put(message)

    def acknowledge(self, correction: Correction) -> None:
        """Forget the messages that the server has stored, and note those that it holds early."""
        self._answered_ns = self._now_ns
        if self._pending and self._pending[0].message.session == correction.session:
            self._pending = [p for p in self._pending if p.message.sequence >= correction.received]
            for pending in self._pending:
                ahead = pending.message.sequence - correction.received
                pending.arrived = 0 < ahead < WINDOW and bool(correction.early >> ahead & 1)

    def tick(self, now_ns: int) -> bytes | None:
        """Return the bytes to send now, if any. A resend goes before a new message."""
        self._now_ns = now_ns
        if not self._pending:
            self._answered_ns = now_ns
        if now_ns < self._next_send_ns:
            return None
        pending = self._overdue() or self._next_unsent()
        if pending is None:
            return None
        pending.due_ns = now_ns + _RESEND_NS
        data = encode(replace(pending.message, oldest_held=self._pending[0].message.sequence))
        # Time that a late tick has lost is made good, so that ticks do not eat into the budget.
        due_ns = max(self._next_send_ns, now_ns - _TICK_NS)
        self._next_send_ns = due_ns + max(10**9 * len(data) // self._bytes_per_s, _MIN_GAP_NS)
        return data

    def _overdue(self) -> _Pending | None:
        """Return the oldest message that is due to be sent again."""
        # A link that is down is only probed, with the oldest message.
        candidates = self._pending[:1] if self.unanswered else self._pending
        for index, pending in enumerate(candidates):
            # The oldest is resent even if it has arrived, as only a resend brings another reply.
            if pending.due_ns <= self._now_ns and (index == 0 or not pending.arrived):
                return pending
        return None

    def _next_unsent(self) -> _Pending | None:
        """Take the next message from the backlog. Only one session is under way at once."""
        session = self._backlog.next_session
        if session is None or self.unanswered or len(self._pending) == WINDOW:
            return None
        if self._pending and self._pending[0].message.session != session:
            return None
        self._pending.append(_Pending(self._backlog.pop(), self._now_ns))
        return self._pending[-1]
