"""The central server: uplink bytes in, corrections and maps out."""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from mr_slam_descriptors.errors import as_input_error
from mr_slam_descriptors.numerics.geometry import Trajectory, level_alignment
from mr_slam_descriptors.numerics.stage_timer import StageTimer
from mr_slam_descriptors.protocol.bits import ProtocolError
from mr_slam_descriptors.protocol.codec import encode
from mr_slam_descriptors.protocol.records import Correction, Uplink, check_name
from mr_slam_descriptors.server.ingest.gate import Gate, unpack
from mr_slam_descriptors.server.ingest.robot_record import RobotRecord
from mr_slam_descriptors.server.ingest.store import Store
from mr_slam_descriptors.server.loops.loop_closer import LoopCloser
from mr_slam_descriptors.server.map.session import Session
from mr_slam_descriptors.server.optimisation.atlas import Atlas, Snapshot, build_atlas
from mr_slam_descriptors.server.optimisation.bundle_adjustment import (
    MAX_MOVING_KEYFRAMES,
    Bundle,
    adjust,
)
from mr_slam_descriptors.server.optimisation.jobs import Job

_LEAST_KEYFRAMES_PER_ATLAS = 30

_log = logging.getLogger("mr_slam.server")


class Server:
    def __init__(self, store: Store | None = None) -> None:
        """It starts from what `store` holds. Without one, the map is only in memory."""
        self.robots: dict[str, RobotRecord] = {}
        self.sessions: list[Session] = []
        self.atlas = Atlas()
        self.closer = LoopCloser()
        self.gate = Gate(self.robots)
        self.stages = StageTimer()
        self._store = store or Store()
        self._loops_in_snapshot = self._keyframes = self._next_atlas = 0
        self._restore()

    def receive(self, sender: str, data: bytes, now_ns: int) -> bytes | None:
        """Take one message from the link to robot `sender`, and return the reply."""
        return self.receive_all([(sender, data)], now_ns)[0]

    def receive_all(self, batch: Iterable[tuple[str, bytes]], now_ns: int) -> list[bytes | None]:
        """The replies exist only once the whole batch is on disk."""
        with self.stages("receiving"), self._store.transaction():
            return [self._answer(sender, data, now_ns) for sender, data in batch]

    def keep_up(self) -> None:
        """For work that is not live: optimise ever more rarely, so that the cost stays linear."""
        if self._keyframes >= self._next_atlas:
            self.optimise()
            step = max(_LEAST_KEYFRAMES_PER_ATLAS, self._keyframes // 4)
            self._next_atlas = self._keyframes + step

    def snapshot(self) -> Snapshot | None:
        """What `build_atlas` needs, if there is news. Give its result to `adopt`."""
        if len(self.closer.matches) == self._loops_in_snapshot:
            return None
        self._loops_in_snapshot = len(self.closer.matches)
        return Snapshot([session.route() for session in self.sessions], self.closer.loops)

    def optimise(self) -> None:
        """Bring the atlas up to date, and wait for that."""
        if snapshot := self.snapshot():
            self.finish_atlas(Job(build_atlas, snapshot))

    def finish_atlas(self, job: Job[Atlas]) -> None:
        if atlas := job.result():
            self.adopt(atlas)
        self.stages.cpu_s["pose_graph"] += job.cpu_s

    def adopt(self, atlas: Atlas) -> None:
        before, self.atlas = [self.map_id(session) for session in self.sessions], atlas
        for session, old_id in zip(self.sessions, before, strict=True):
            if (map_id := self.map_id(session)) != old_id:
                _log.info("%s is now in the map of %s", session.robot, self.sessions[map_id].robot)

    def bundles(self) -> list[Bundle]:
        """What `adjust` needs, for each map. Give each result to `adopt_adjustment`."""
        bundles = []
        for members, loops in self.groups():
            if (size := sum(session.steps_taken() for session in members)) > MAX_MOVING_KEYFRAMES:
                complaint = "the map of %s has %d keyframes in motion; at most %d can be adjusted"
                _log.warning(complaint, members[0].robot, size, MAX_MOVING_KEYFRAMES)
            else:
                bundles.append(self.bundle(members, loops))
        return bundles

    def groups(self) -> list[tuple[list[Session], np.ndarray]]:
        """For each map, its sessions, and the rows of the loops that hold in it."""
        sessions, loops, accepted = defaultdict(list), defaultdict(list), self.atlas.accepted
        for session in self.sessions:
            if session.keyframes:
                sessions[self.map_id(session)].append(session)
        for loop, index in zip(accepted, self.closer.loops.a[accepted, 0], strict=True):
            loops[self.map_id(self.sessions[index])].append(loop)
        return [(members, np.array(loops[map_id], int)) for map_id, members in sessions.items()]

    def bundle(self, members: list[Session], loops: np.ndarray) -> Bundle:
        keyframes = {session.index: list(session.keyframes) for session in members}
        poses = {session.index: self.trajectory(session).poses for session in members}
        matches = [np.zeros((0, 2), int), *(self.closer.matches[loop] for loop in loops)]
        return Bundle(keyframes, poses, np.vstack(matches))

    def adjust(self) -> None:
        """Bundle-adjust every map, and wait for that."""
        for bundle in self.bundles():
            self.finish_adjustment(Job(adjust, bundle))

    def finish_adjustment(self, job: Job[dict[int, np.ndarray]]) -> None:
        if T_map_imu := job.result():
            self.adopt_adjustment(T_map_imu)
        self.stages.cpu_s["adjustment"] += job.cpu_s

    def adopt_adjustment(self, T_map_imu: dict[int, np.ndarray]) -> None:
        """Later atlases build on its shapes. This one takes its poses, if the map is as it was."""
        first = min(T_map_imu)
        members = {each.index for each in self.sessions if self.map_id(each) == first}
        with self._store.transaction():
            for index, poses in T_map_imu.items():
                self._store.set_adjusted(index, self.sessions[index].reshape(poses))
        outgrown = any(len(self.sessions[i].keyframes) > len(T) for i, T in T_map_imu.items())
        if members == T_map_imu.keys() and not outgrown:
            self.atlas.T_map_imu.update(T_map_imu)
        else:
            self._outdate_atlas()

    def map_id(self, session: Session) -> int:
        return self.atlas.map_ids.get(session.index, session.index)

    def trajectory(self, session: Session) -> Trajectory:
        """The keyframes in their map. Those newer than the atlas follow on by odometry."""
        poses = session.follow_on(self._optimised(session))
        return Trajectory(np.array([keyframe.stamp_ns for keyframe in session.keyframes]), poses)

    def _answer(self, sender: str, data: bytes, now_ns: int) -> bytes | None:
        if (arrival := self.gate.admit(sender, data, now_ns)) is None:
            return None
        ids = arrival.message.boot_id, arrival.message.session
        if sender not in self.robots or ids not in self.robots[sender].sessions:
            self._store.add_session(self._add_session(sender, *ids).index, sender, *ids)
        record = self.robots[sender]
        session = record.sessions[ids]
        for due in record.in_turn(session, arrival):
            self._map(session, due.message)
            self._store.add_message(due.data)
        progress = session.received, record.early(session)
        reply = encode(Correction(*ids, *progress, self.map_id(session), self._placement(session)))
        record.downlink_bytes += len(reply)
        return reply

    def _restore(self) -> None:
        """The log is the map: its messages are taken again, in the order in which they were."""
        damage = sqlite3.Error, ProtocolError, LookupError, TypeError, ValueError
        with as_input_error(f"{self._store.name}: the map is damaged", *damage):
            saved = self._store.sessions()
            for each in saved:
                self._add_session(check_name(each.robot), each.boot_id, each.number)
            for arrival in map(unpack, self._store.messages()):
                message, record = arrival.message, self.robots[arrival.message.robot]
                session = record.sessions[message.boot_id, message.session]
                self.gate.learn_model(message)
                for due in record.in_turn(session, arrival, saved=True):
                    self._map(session, due.message)
                record.finished = False  # it may come back
                self.keep_up()
            for session, each in zip(self.sessions, saved, strict=True):
                if each.adjusted is not None and len(each.adjusted) > len(session.keyframes):
                    raise ValueError("a session has more poses than keyframes")
                session.adjusted = each.adjusted
            self._outdate_atlas()
            self.optimise()
            for session, each in zip(self.sessions, saved, strict=True):
                session.T_map_odom = self._inherited(each.robot, each.boot_id, each.number)

    def _add_session(self, robot: str, boot_id: int, number: int) -> Session:
        record = self.robots.setdefault(robot, RobotRecord())
        session = Session(robot, len(self.sessions), self._inherited(robot, boot_id, number))
        self.sessions.append(session)
        record.sessions[boot_id, number] = session
        return session

    def _inherited(self, robot: str, boot_id: int, number: int) -> np.ndarray:
        """Odometry that starts again carries on in its frame, so it keeps its place in the map."""
        earlier = self.robots[robot].sessions.get((boot_id, number - 1))
        return self._placement(earlier) if earlier else np.eye(4)

    def _outdate_atlas(self) -> None:
        """So that the next one comes without a new loop."""
        self._loops_in_snapshot = 0

    def _map(self, session: Session, message: Uplink) -> None:
        if message.keyframe:
            self._keyframes += 1
            session.append(message.keyframe)
            with self.stages("loops"):
                self.closer.close(session, self.sessions, self.map_id)

    def _optimised(self, session: Session) -> np.ndarray | None:
        return self.atlas.T_map_imu.get(session.index, session.adjusted)

    def _placement(self, session: Session) -> np.ndarray:
        if (optimised := self._optimised(session)) is None:
            return session.T_map_odom
        return level_alignment(optimised[-1], session.keyframes[len(optimised) - 1].T_odom_imu)
