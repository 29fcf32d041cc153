"""The central server: uplink bytes in, corrections and maps out."""

import logging
from dataclasses import dataclass, field

import numpy as np

from mr_slam_descriptors.geometry import Trajectory, inverse, level_alignment
from mr_slam_descriptors.protocol.codec import ProtocolError, decode, encode
from mr_slam_descriptors.protocol.records import Correction, Keyframe, Tally, Uplink
from mr_slam_descriptors.server.atlas import Atlas, Snapshot, build_atlas
from mr_slam_descriptors.server.index import Key, LandmarkIndex
from mr_slam_descriptors.server.loops import Loop
from mr_slam_descriptors.server.session import Session
from mr_slam_descriptors.server.verification import verify

_log = logging.getLogger("mr_slam.server")


@dataclass
class Member:
    """One robot, as the server has heard it."""

    sessions: dict[int, Session] = field(default_factory=dict)  # by the robot's own number
    tally: Tally = field(default_factory=Tally)
    uplink_bytes: int = 0
    downlink_bytes: int = 0
    lost_messages: int = 0
    finished: bool = False


class Server:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.sessions: list[Session] = []
        self.atlas = Atlas()
        self._index = LandmarkIndex()
        self._loops: list[Loop] = []
        self._loops_in_snapshot = 0
        self._model: int | None = None
        self._refusals: dict[str, str] = {}  # the last for each sender, which is not logged again

    def receive(self, sender: str, data: bytes) -> bytes | None:
        """Take one message from the link to robot `sender`, and return the reply."""
        try:
            message = self._admit(sender, data)
        except ProtocolError as error:
            if self._refusals.get(sender) != str(error):
                _log.warning("refused a message from %s: %s", sender, error)
            self._refusals[sender] = str(error)
            return None
        member, session = self._enrol(message)
        if message.oldest_held > session.received:
            member.lost_messages += message.oldest_held - session.received
            session.received = message.oldest_held
        if message.sequence == session.received:  # anything else is a repeat, or will be resent
            session.received += 1
            member.tally, member.finished = message.tally, message.keyframe is None
            if message.keyframe:
                self._close_loops(session, message.keyframe)
        reply = encode(Correction(message.session, session.received, *self._placement(session)))
        member.uplink_bytes += len(data)
        member.downlink_bytes += len(reply)
        return reply

    def snapshot(self) -> Snapshot | None:
        """What `build_atlas` needs, if there are new loops. Give its result to `adopt`."""
        if len(self._loops) == self._loops_in_snapshot:
            return None
        self._loops_in_snapshot = len(self._loops)
        return Snapshot([session.T_odom_imu() for session in self.sessions], tuple(self._loops))

    def optimise(self) -> None:
        """Bring the atlas up to date, on this thread."""
        if snapshot := self.snapshot():
            self.adopt(build_atlas(snapshot))

    def adopt(self, atlas: Atlas) -> None:
        before, self.atlas = [self.map_id(session) for session in self.sessions], atlas
        for session, old_id in zip(self.sessions, before, strict=True):
            if (map_id := self.map_id(session)) != old_id:
                _log.info("%s is now in the map of %s", session.robot, self.sessions[map_id].robot)

    def map_id(self, session: Session) -> int:
        return self.atlas.map_ids.get(session.index, session.index)

    def trajectory(self, session: Session) -> Trajectory:
        """The keyframes in their map. Those newer than the atlas follow on by odometry."""
        poses = session.T_odom_imu()
        if (optimised := self.atlas.T_map_imu.get(session.index)) is not None:
            T_map_odom = optimised[-1] @ inverse(poses[len(optimised) - 1])
            poses = np.concatenate([optimised, T_map_odom @ poses[len(optimised) :]])
        return Trajectory(np.array([place.stamp_ns for place in session.places]), poses)

    def _admit(self, sender: str, data: bytes) -> Uplink:
        message = decode(data)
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

    def _close_loops(self, session: Session, keyframe: Keyframe) -> None:
        session.append(keyframe)
        for candidate in self._index.candidates(session):
            a, b = sorted([candidate, Key(session.index, len(session.places) - 1)])
            if overlap := verify(*(self.sessions[key.session].places[key.place] for key in (a, b))):
                self._loops.append(Loop.between(a, b, overlap))
        self._index.add(session)

    def _placement(self, session: Session) -> tuple[int, np.ndarray]:
        if (optimised := self.atlas.T_map_imu.get(session.index)) is None:
            return session.index, np.eye(4)
        T_odom_imu = session.places[len(optimised) - 1].T_odom_imu
        return self.map_id(session), level_alignment(optimised[-1], T_odom_imu)
