"""The central server: uplink bytes in, corrections and maps out."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from mr_slam_descriptors.geometry import Trajectory, level_alignment
from mr_slam_descriptors.protocol.bits import ProtocolError
from mr_slam_descriptors.protocol.codec import decode, encode
from mr_slam_descriptors.protocol.records import Correction, Tally, Uplink
from mr_slam_descriptors.server.adjustment import MAX_MOVING_KEYFRAMES, Bundle, adjust
from mr_slam_descriptors.server.atlas import Atlas, Snapshot, build_atlas
from mr_slam_descriptors.server.closer import LoopCloser
from mr_slam_descriptors.server.session import Session

_log = logging.getLogger("mr_slam.server")


@dataclass
class Member:
    """One robot, as the server has heard it."""

    sessions: dict[int, Session] = field(default_factory=dict)  # by the robot's own number
    tally: Tally = field(default_factory=Tally)
    uplink_bytes: int = 0
    uplink_bits: Counter[str] = field(default_factory=Counter)  # by content; the rest is headers
    downlink_bytes: int = 0
    lost_messages: int = 0
    finished: bool = False


class Server:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.sessions: list[Session] = []
        self.atlas = Atlas()
        self.closer = LoopCloser()
        self._loops_in_snapshot = 0
        self._model: int | None = None
        self._refusals: dict[str, str] = {}  # the last for each sender, which is not logged again

    def receive(self, sender: str, data: bytes) -> bytes | None:
        """Take one message from the link to robot `sender`, and return the reply."""
        spent_bits = Counter[str]()
        try:
            message = self._admit(sender, decode(data, spent_bits))
        except ProtocolError as error:
            if self._refusals.get(sender) != str(error):
                _log.warning("refused a message from %s: %s", sender, error)
            self._refusals[sender] = str(error)
            return None
        member, session = self._enrol(message)
        if message.oldest_held > session.received:
            member.lost_messages += message.oldest_held - session.received
            session.skip_to(message.oldest_held)
        if message.sequence == session.received:  # anything else is a repeat, or will be resent
            session.received += 1
            member.tally, member.finished = message.tally, message.keyframe is None
            if message.keyframe:
                session.append(message.keyframe)
                self.closer.close(session, self.sessions, self.map_id)
        else:
            spent_bits = Counter(resends=8 * len(data))
        reply = encode(Correction(message.session, session.received, *self._placement(session)))
        member.uplink_bytes += len(data)
        member.uplink_bits += spent_bits
        member.downlink_bytes += len(reply)
        return reply

    def snapshot(self) -> Snapshot | None:
        """What `build_atlas` needs, if there is news. Give its result to `adopt`."""
        if len(self.closer.matches) == self._loops_in_snapshot:
            return None
        self._loops_in_snapshot = len(self.closer.matches)
        return Snapshot([session.route() for session in self.sessions], self.closer.loops)

    def optimise(self) -> None:
        """Bring the atlas up to date, on this thread."""
        if snapshot := self.snapshot():
            self.adopt(build_atlas(snapshot))

    def adopt(self, atlas: Atlas) -> None:
        before, self.atlas = [self.map_id(session) for session in self.sessions], atlas
        for session, old_id in zip(self.sessions, before, strict=True):
            if (map_id := self.map_id(session)) != old_id:
                _log.info("%s is now in the map of %s", session.robot, self.sessions[map_id].robot)

    def bundles(self) -> list[Bundle]:
        """What `adjust` needs, for each map. Give each result to `adopt_adjustment`."""
        maps, matches = defaultdict(list), defaultdict(list)
        for session in self.sessions:
            if session.places:
                maps[self.map_id(session)].append(session)
        accepted = self.atlas.accepted
        for loop, session in zip(accepted, self.closer.loops.a[accepted, 0], strict=True):
            matches[self.map_id(self.sessions[session])].append(self.closer.matches[loop])
        bundles = []
        for map_id, members in maps.items():
            if (size := sum(session.steps_taken() for session in members)) > MAX_MOVING_KEYFRAMES:
                complaint = "the map of %s has %d keyframes in motion; at most %d can be adjusted"
                _log.warning(complaint, members[0].robot, size, MAX_MOVING_KEYFRAMES)
                continue
            places = {session.index: list(session.places) for session in members}
            poses = {session.index: self.trajectory(session).poses for session in members}
            bundles.append(
                Bundle(places, poses, np.vstack([np.zeros((0, 2), int), *matches[map_id]]))
            )
        return bundles

    def adjust(self) -> None:
        """Bundle-adjust every map, on this thread."""
        for bundle in self.bundles():
            self.adopt_adjustment(adjust(bundle))

    def adopt_adjustment(self, T_map_imu: dict[int, np.ndarray]) -> None:
        """Later atlases build on its shapes. This one takes its poses, if the map is as it was."""
        first = min(T_map_imu)
        members = {each.index for each in self.sessions if self.map_id(each) == first}
        for index, poses in T_map_imu.items():
            self.sessions[index].reshape(poses)
        outgrown = any(len(self.sessions[i].places) > len(T) for i, T in T_map_imu.items())
        if members == T_map_imu.keys() and not outgrown:
            self.atlas.T_map_imu.update(T_map_imu)
        else:
            self._loops_in_snapshot = 0  # so that the next atlas comes without a new loop

    def map_id(self, session: Session) -> int:
        return self.atlas.map_ids.get(session.index, session.index)

    def trajectory(self, session: Session) -> Trajectory:
        """The keyframes in their map. Those newer than the atlas follow on by odometry."""
        poses = session.follow_on(self._optimised(session))
        return Trajectory(np.array([place.stamp_ns for place in session.places]), poses)

    def _admit(self, sender: str, message: Uplink | Correction) -> Uplink:
        if not isinstance(message, Uplink):
            raise ProtocolError("it is a correction")
        if message.robot != sender:
            raise ProtocolError(f"it is signed {message.robot}")
        if self._model not in (None, message.model):
            raise ProtocolError(
                f"its descriptors are of model {message.model:016x}, but the fleet's are of "
                f"{self._model:016x}; give every robot the same model"
            )
        self._model = message.model
        return message

    def _enrol(self, message: Uplink) -> tuple[Member, Session]:
        member = self.members.setdefault(message.robot, Member())
        if message.session not in member.sessions:
            self.sessions.append(Session(message.robot, len(self.sessions)))
            member.sessions[message.session] = self.sessions[-1]
        return member, member.sessions[message.session]

    def _optimised(self, session: Session) -> np.ndarray | None:
        return self.atlas.T_map_imu.get(session.index, session.adjusted)

    def _placement(self, session: Session) -> tuple[int, np.ndarray]:
        if (optimised := self._optimised(session)) is None:
            return session.index, np.eye(4)
        T_odom_imu = session.places[len(optimised) - 1].T_odom_imu
        return self.map_id(session), level_alignment(optimised[-1], T_odom_imu)
