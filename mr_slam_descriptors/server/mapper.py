"""Builds the maps from the robots' keyframes, one keyframe at a time."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from mr_slam_descriptors.numerics.geometry import inverse, level_alignment
from mr_slam_descriptors.numerics.stage_timer import StageTimer
from mr_slam_descriptors.protocol.records import UNPLACED, Placement, SessionId, Uplink
from mr_slam_descriptors.server.loops import merge_audit
from mr_slam_descriptors.server.loops.evidence import is_supported
from mr_slam_descriptors.server.loops.localisation import Location, locate
from mr_slam_descriptors.server.loops.loop_closing import close_loop
from mr_slam_descriptors.server.loops.loop_counts import LoopCounts, Stage
from mr_slam_descriptors.server.loops.recognition import Recogniser
from mr_slam_descriptors.server.loops.tracking import MIN_INLIERS
from mr_slam_descriptors.server.map import upkeep
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.dead_reckoning import predict, start_session
from mr_slam_descriptors.server.map.insertion import insert_keyframe, record_redundant
from mr_slam_descriptors.server.map.local_mapping import fuse_with_recent
from mr_slam_descriptors.server.map.merges import undo_merge
from mr_slam_descriptors.server.map.stream import IncomingKeyframe, SessionStream
from mr_slam_descriptors.server.map.tables import NONE
from mr_slam_descriptors.server.optimisation import regions
from mr_slam_descriptors.server.optimisation.bundle import update_landmarks
from mr_slam_descriptors.server.store.map_snapshot import MapSnapshots

# These are the standard deviations of a predicted pose, in rad and as a share of the scene's depth.
# Larger ones widen the search, which bears more drift but finds more matches by chance.
_TRACKED_DEVIATIONS = 0.005  # if the previous keyframe was tracked against the map
_UNTRACKED_DEVIATIONS = 0.02
# A tracked session runs place recognition once in this many keyframes. A longer stride saves CPU,
# but finds other loops and maps later.
_SEARCH_STRIDE, _HURRIED_STRIDE = 4, 16

_log = logging.getLogger("mr_slam.server")


class Mapper:
    """Tracks each keyframe against the map, looks for loops, and then keeps or skips it."""

    def __init__(
        self,
        snapshots: MapSnapshots,
        state: Any = None,
        arrays: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """Start empty, or from what `describe` returned."""
        self.snapshots, self.stages = snapshots, StageTimer()
        self.atlas = Atlas(arrays)
        self.counts = LoopCounts(self.atlas, arrays["loop_counts"] if arrays else None)
        self.session_ids = [SessionId(*each) for each in state["sessions"]] if state else []
        self._sessions = {each: index for index, each in enumerate(self.session_ids)}
        self._streams: dict[int, SessionStream] = {}  # by session, for those that may go on
        if arrays:
            for index in state["streams"]:
                self._streams[index] = SessionStream.restored(arrays, f"stream {index} ")
        self._schedule = regions.Schedule(**state["schedule"]) if state else regions.Schedule()
        self._recogniser = Recogniser(self.atlas, self.counts)

    def describe(self) -> tuple[Any, dict[str, np.ndarray]]:
        """Return the mapper's state for a snapshot: a part that JSON can hold, and arrays."""
        arrays = self.atlas.arrays() | {"loop_counts": self.counts.array()}
        for index, stream in self._streams.items():
            arrays |= stream.arrays(f"stream {index} ")
        return {
            "sessions": self.session_ids,
            "streams": list(self._streams),
            "schedule": asdict(self._schedule),
        }, arrays

    def add(self, message: Uplink, hurried: bool = False) -> None:
        """Map the next message of a session.

        A `hurried` mapper is behind its fleet, so it searches and adjusts less often.
        """
        if message.keyframe is None:
            self._end_streams(message.robot)
            return
        with self.stages("mapping"):
            with self.stages("tracking"):
                stream, incoming = self._begin(message)
                location = self._track(incoming)
            with self.stages("loops"):
                stride = _HURRIED_STRIDE if hurried else _SEARCH_STRIDE
                search = not location or incoming.number % stride == 0
                recognised = self._recogniser.recognise(stream, location, search)
            resting = upkeep.is_resting(stream)
            redundant = resting or (
                location and upkeep.repeats_the_map(self.atlas, incoming, location)
            )
            if location and not resting:
                upkeep.fade_landmarks(self.atlas, location)
            locations = [each for each in (location, recognised) if each]
            if redundant and not any(self._changes_the_map(incoming, each) for each in locations):
                self._skip(stream, incoming, location)
            else:
                keyframe = self._keep(stream, incoming, locations)
                stride = regions.WINDOW_KEYFRAMES if hurried else regions.WINDOW_STRIDE
                if incoming.number % stride == 0:
                    with self.stages("local_adjustment"):
                        regions.adjust_window(self.atlas, keyframe)
            if not resting and not (hurried and location):
                self._undo(merge_audit.audit(self.atlas, incoming))

    def improve(self, on_credit: bool) -> bool:
        """Bundle-adjust the next region that has changed, and return whether there was one.

        With `on_credit`, do so only if the `Schedule` has credit left, which new keyframes earn.
        """
        if on_credit and self._schedule.credit <= 0:
            return False
        with self.stages("adjustment"):
            return self._schedule.improve(self.atlas, on_credit)

    def convergence_steps(self) -> Iterator[None]:
        """Adjust the keyframes that there are now to convergence, and yield after each region."""
        steps = regions.convergence_steps(self.atlas)
        while True:
            with self.stages("adjustment"):
                if next(steps, None) is None:
                    return
            yield

    def placement(self, session_id: SessionId) -> Placement:
        """Return a session's map and its `T_map_odom`, from the last keyframe that was mapped."""
        if (session := self._sessions.get(session_id)) is None:
            return UNPLACED
        T_map_odom = level_alignment(
            self.atlas.T_map_imu(session), self.atlas.sessions["T_odom_imu"][session]
        )
        return Placement(int(self.atlas.sessions["map"][session]), T_map_odom)

    def _begin(self, message: Uplink) -> tuple[SessionStream, IncomingKeyframe]:
        """Decode a keyframe's tracks, and predict its pose by the odometry."""
        assert message.keyframe
        duration_s = message.statistics.duration_s
        if message.session_id not in self._sessions:
            boot = message.robot, message.boot_id
            earlier = [
                index
                for each, index in self._sessions.items()
                if (each.robot, each.boot_id) == boot
            ]
            self._sessions[message.session_id] = start_session(
                self.atlas, max(earlier, default=NONE), message.keyframe, duration_s
            )
            self.session_ids.append(message.session_id)
        session = self._sessions[message.session_id]
        if session not in self._streams:
            self._end_streams(message.robot)
            self._streams[session] = SessionStream()
        stream = self._streams[session]
        incoming = stream.unpack(self.atlas, session, message.keyframe, message.sequence)
        predict(self.atlas, incoming, duration_s)
        return stream, incoming

    def _end_streams(self, robot: str) -> None:
        """Forget the latest keyframes of a robot's sessions, which have ended."""
        for session in [each for each in self._streams if self.session_ids[each].robot == robot]:
            del self._streams[session]
            self._recogniser.forget(session)

    def _track(self, incoming: IncomingKeyframe) -> Location | None:
        """Track a keyframe against the earlier passes near its predicted pose.

        The result is doubtful if it is far from the prediction, or weakly supported. If the
        previous keyframe was tracked, it is doubtful only if it is both. A doubtful result is not
        returned, but becomes a hypothesis for the recogniser to test.
        """
        row = self.atlas.sessions.rows[incoming.session]
        streak, row["tracked_keyframes"] = row["tracked_keyframes"], 0
        deviations = _TRACKED_DEVIATIONS if streak else _UNTRACKED_DEVIATIONS
        location = locate(
            self.atlas,
            incoming,
            row["map"],
            self.atlas.T_map_imu(incoming.session) @ incoming.T_imu_cam,
            deviations,
            row["variances"],
        )
        if not location or location.tracked.inliers < MIN_INLIERS:
            return None
        far = self._changes_the_map(incoming, location)
        weak = not is_supported([location.tracked])
        doubtful = (far and weak) if streak else (far or weak)
        if doubtful:
            self._recogniser.suppose(incoming, location)
            return None
        row["tracked_keyframes"] = streak + 1
        self.counts.add(
            incoming.session, location.keyframe, Stage.CANDIDATES, Stage.MATCHED, Stage.VERIFIED
        )
        return location

    def _changes_the_map(self, incoming: IncomingKeyframe, location: Location) -> bool:
        """Tell whether a keyframe's location would merge two maps or correct one."""
        atlas, session = self.atlas, incoming.session
        if atlas.map_of(location.keyframe) != atlas.sessions["map"][session]:
            return True
        T_keyframe_map = inverse(atlas.keyframes["T_map_imu"][location.keyframe])
        return location.is_far_from(T_keyframe_map @ atlas.T_map_imu(session))

    def _skip(
        self, stream: SessionStream, incoming: IncomingKeyframe, location: Location | None
    ) -> None:
        """Keep only the pose of a keyframe that adds nothing to the map."""
        record_redundant(self.atlas, self.snapshots.unsaved_redundant, stream, location)
        if location:
            self.counts.add(incoming.session, location.keyframe, Stage.ACCEPTED)
        self._schedule.earn(kept=False)

    def _keep(
        self, stream: SessionStream, incoming: IncomingKeyframe, locations: list[Location]
    ) -> int:
        """Add a keyframe to the map, close its loops, and return its row."""
        keyframe = insert_keyframe(self.atlas, incoming, stream)
        # Tracks that match a landmark of the map need no new entry in the descriptor index.
        known = np.zeros(len(incoming.bearings), bool)
        for location in locations:
            with self.stages("pose_graph"), regions.optimiser_may_fail("pose graph"):
                if self._close_loop(incoming.session, keyframe, location):
                    known |= location.tracked.landmarks != NONE
        fuse_with_recent(self.atlas, keyframe)
        self._recogniser.add(incoming, keyframe, stream.renewed() & ~known)
        update_landmarks(self.atlas, self.atlas.landmarks_of(np.array([keyframe])))
        self._schedule.earn(kept=True)
        return keyframe

    def _close_loop(self, session: int, keyframe: int, location: Location) -> bool:
        """Tie a new keyframe to an earlier pass, unless the map contradicts that."""
        atlas, maps_before = self.atlas, self.atlas.sessions["map"].copy()
        merging = atlas.map_of(location.keyframe) != atlas.map_of(keyframe)
        known_false = merging and merge_audit.was_undone(atlas, location.keyframe, keyframe)
        if known_false or not close_loop(atlas, keyframe, location):
            self.counts.add(session, location.keyframe, Stage.WITHDRAWN)
            atlas.sessions["tracked_keyframes"][session] = 0
            if not merging:
                self._undo(merge_audit.contradict(atlas, session, location))
            return False
        self.counts.add(session, location.keyframe, Stage.ACCEPTED)
        for moved in np.flatnonzero(atlas.sessions["map"] != maps_before).tolist():
            owner = self.session_ids[atlas.sessions["map"][moved]]
            _log.info("%s is now in the map of %s", self.session_ids[moved].robot, owner.robot)
        return True

    def _undo(self, merge: int | None) -> None:
        """Undo a merge that has been found false, if one has."""
        if merge is None:
            return
        one, other = (self.session_ids[each].robot for each in self.atlas.merges["sessions"][merge])
        _log.warning(
            "the merge of the maps of %s and %s is contradicted, and has been undone", one, other
        )
        self.counts.withdraw(undo_merge(self.atlas, merge, self.snapshots.edit_redundant))
        update_landmarks(self.atlas, np.flatnonzero(self.atlas.landmarks["observations"]))
        for stream in self._streams.values():
            stream.forget_landmarks()
        self._recogniser = Recogniser(self.atlas, self.counts)
