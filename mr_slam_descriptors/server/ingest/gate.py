"""Decides which bytes from the network reach the map. Each kind of refusal is logged once."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from mr_slam_descriptors.protocol.bits import ProtocolError, require
from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.protocol.records import Uplink
from mr_slam_descriptors.server.ingest.robot_record import Packet, RobotRecord

MAX_ROBOTS = 256
MAX_SESSIONS = 10_000  # of one robot
MAX_MESSAGES_PER_S = 200  # from one robot, which sends 20 at most in real time
_BURST_S = 5  # a sender may be this far ahead of that rate
_LIVE_NS = 6_000_000_000  # a robot at rest sends every 2 s
_MAX_WARNINGS = 20  # about one sender, so that it cannot fill the log

_log = logging.getLogger("mr_slam.server")


@dataclass
class _Sender:
    paid_until_ns: int = -(2**63)  # each message costs a share of a second
    boot_id: int | None = None  # the one that holds the name
    heard_ns: int = 0  # when that boot was last heard
    rival_ns: int | None = None  # when another boot first asked for the name
    warnings: set[str] = field(default_factory=set)


class Gate:
    """Enforces the limits on size, rate, names and the descriptor model."""

    def __init__(self, robots: Mapping[str, RobotRecord]) -> None:
        self.refusals: Counter[str] = Counter()  # by sender
        self._robots = robots
        # The fingerprint of the map's descriptor model, and the first robot that used it.
        self.model: tuple[int, str] | None = None
        self._senders: dict[str, _Sender] = defaultdict(_Sender)

    def admit(self, name: str, data: bytes, now_ns: int) -> Packet | None:
        """Decode a message from the link to a robot, or return None if it is refused."""
        sender = self._senders[name]
        try:
            _charge(sender, now_ns)
            packet = unpack(data)
            self._check(name, packet.message)
            if not self._holds_name(name, packet.message.boot_id, now_ns):
                return None
        except ProtocolError as error:
            self.refusals[name] += 1
            if str(error) not in sender.warnings and len(sender.warnings) < _MAX_WARNINGS:
                sender.warnings.add(str(error))
                _log.warning("refused a message from %s: %s", name, str(error))
            return None
        return packet

    def learn_model(self, message: Uplink) -> None:
        """Take the model of the first keyframe as the map's."""
        if message.keyframe and not self.model:
            self.model = message.model, message.robot

    def _check(self, name: str, message: Uplink) -> None:
        require(message.robot == name, f"it is signed {message.robot}")
        if self.model and self.model[0] != message.model:
            raise ProtocolError(
                f"its descriptors are of model {message.model:016x}, but the map's, from "
                f"{self.model[1]} on, are of {self.model[0]:016x}; give every robot the same model"
            )
        if (record := self._robots.get(name)) is None:
            require(len(self._robots) < MAX_ROBOTS, f"a fleet has at most {MAX_ROBOTS} robots")
        elif (message.boot_id, message.session) not in record.received:
            limit = f"a robot has at most {MAX_SESSIONS} sessions"
            require(len(record.received) < MAX_SESSIONS, limit)

    def _holds_name(self, name: str, boot_id: int, now_ns: int) -> bool:
        """Tell whether this boot of a robot may use its name.

        A restarted robot gets its name back once the old boot has fallen silent. Until the old boot
        speaks again, nothing tells a restart from a second robot.
        """
        sender, record = self._senders[name], self._robots.get(name)
        live = record and not record.finished and now_ns - sender.heard_ns < _LIVE_NS
        if sender.boot_id not in (None, boot_id) and live:
            sender.rival_ns = now_ns if sender.rival_ns is None else sender.rival_ns
            reason = "another live robot has this name; give each a name of its own"
            require(sender.heard_ns <= sender.rival_ns, reason)
            return False
        if sender.boot_id != boot_id:
            sender.boot_id, sender.rival_ns = boot_id, None
        sender.heard_ns = now_ns
        return True


def unpack(data: bytes) -> Packet:
    message = decode(data, spent_bits := Counter[str]())
    if not isinstance(message, Uplink):
        raise ProtocolError("it is a correction")
    return Packet(data, message, spent_bits)


def _charge(sender: _Sender, now_ns: int) -> None:
    """Count a message against its sender's rate, as a token bucket does."""
    paid_until_ns = max(sender.paid_until_ns, now_ns) + 10**9 // MAX_MESSAGES_PER_S
    reason = f"it sends over {MAX_MESSAGES_PER_S} messages a second"
    require(paid_until_ns <= now_ns + _BURST_S * 10**9, reason)
    sender.paid_until_ns = paid_until_ns
