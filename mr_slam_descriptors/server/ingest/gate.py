"""Decides which bytes from the network reach the map. Each kind of refusal is logged once."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from mr_slam_descriptors.protocol.bits import ProtocolError, require
from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.protocol.records import Uplink
from mr_slam_descriptors.server.ingest.robot_record import Arrival, RobotRecord

MAX_ROBOTS = 256
MAX_SESSIONS = 10_000  # of one robot
MAX_MESSAGES_PER_S = 200  # from one robot, which sends 20 at most in real time
_BURST_S = 5
_LIVE_NS = 6_000_000_000  # a robot at rest sends every 2 s
_MAX_COMPLAINTS = 20  # about one sender

_log = logging.getLogger("mr_slam.server")


@dataclass
class _Sender:
    paid_until_ns: int = -(2**63)  # each message costs a share of a second
    boot_id: int | None = None  # the one that holds the name
    heard_ns: int = 0  # from that boot_id
    rival_ns: int | None = None  # when another boot_id first asked for the name
    complaints: set[str] = field(default_factory=set)


class Gate:
    def __init__(self, robots: Mapping[str, RobotRecord]) -> None:
        self.refusals: Counter[str] = Counter()  # by sender
        self._robots = robots
        self._first: Uplink | None = None  # keyframe, whose model is the map's
        self._senders: dict[str, _Sender] = defaultdict(_Sender)

    def admit(self, name: str, data: bytes, now_ns: int) -> Arrival | None:
        sender = self._senders[name]
        try:
            _charge(sender, now_ns)
            arrival = unpack(data)
            self._check(name, arrival.message)
            if not self._holds_name(name, arrival.message.boot_id, now_ns):
                return None
        except ProtocolError as error:
            self.refusals[name] += 1
            if str(error) not in sender.complaints and len(sender.complaints) < _MAX_COMPLAINTS:
                sender.complaints.add(str(error))
                _log.warning("refused a message from %s: %s", name, str(error))
            return None
        self.learn_model(arrival.message)
        return arrival

    def learn_model(self, message: Uplink) -> None:
        self._first = self._first or (message if message.keyframe else None)

    def _check(self, name: str, message: Uplink) -> None:
        require(message.robot == name, f"it is signed {message.robot}")
        if (first := self._first) and first.model != message.model:
            raise ProtocolError(
                f"its descriptors are of model {message.model:016x}, but the map's, from "
                f"{first.robot} on, are of {first.model:016x}; give every robot the same model"
            )
        if (record := self._robots.get(name)) is None:
            require(len(self._robots) < MAX_ROBOTS, f"a fleet has at most {MAX_ROBOTS} robots")
        elif (message.boot_id, message.session) not in record.sessions:
            limit = f"a robot has at most {MAX_SESSIONS} sessions"
            require(len(record.sessions) < MAX_SESSIONS, limit)

    def _holds_name(self, name: str, boot_id: int, now_ns: int) -> bool:
        """A restarted robot gets its name back once the old boot_id has fallen silent.

        Until the old boot_id speaks again, nothing tells a restart from a second robot.
        """
        sender, record = self._senders[name], self._robots.get(name)
        live = record and not record.finished and now_ns - sender.heard_ns < _LIVE_NS
        if sender.boot_id not in (None, boot_id) and live:
            sender.rival_ns = now_ns if sender.rival_ns is None else sender.rival_ns
            complaint = "another live robot has this name; give each a name of its own"
            require(sender.heard_ns <= sender.rival_ns, complaint)
            return False
        if sender.boot_id != boot_id:
            sender.boot_id, sender.rival_ns = boot_id, None
        sender.heard_ns = now_ns
        return True


def unpack(data: bytes) -> Arrival:
    message = decode(data, spent_bits := Counter[str]())
    if not isinstance(message, Uplink):
        raise ProtocolError("it is a correction")
    return Arrival(data, message, spent_bits)


def _charge(sender: _Sender, now_ns: int) -> None:
    paid_until_ns = max(sender.paid_until_ns, now_ns) + 10**9 // MAX_MESSAGES_PER_S
    complaint = f"it sends over {MAX_MESSAGES_PER_S} messages a second"
    require(paid_until_ns <= now_ns + _BURST_S * 10**9, complaint)
    sender.paid_until_ns = paid_until_ns
