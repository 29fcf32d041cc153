"""Recognises places that tracking has not found: loops within a map, and other maps.

A recognised place is only a hypothesis. It is tracked over the session's latest keyframes, and
over the next ones while it lasts, until the evidence confirms it.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from mr_slam_descriptors.numerics.geometry import inverse
from mr_slam_descriptors.server.loops.descriptor_index import DescriptorIndex
from mr_slam_descriptors.server.loops.evidence import confirms, is_supported
from mr_slam_descriptors.server.loops.local_map import Features, is_recent, local_map, neighbours
from mr_slam_descriptors.server.loops.localisation import Location, locate
from mr_slam_descriptors.server.loops.loop_counts import LoopCounts, Stage
from mr_slam_descriptors.server.loops.place_index import add_place_code, alike_keyframes
from mr_slam_descriptors.server.loops.pose_proposal import propose_pose
from mr_slam_descriptors.server.loops.tolerance import LOOSE, STRICT, Tolerance
from mr_slam_descriptors.server.loops.tracking import MIN_INLIERS, Tracked
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.stream import IncomingKeyframe, SessionStream
from mr_slam_descriptors.server.map.tables import NONE

_MIN_VOTES = 5  # fewer would find fainter revisits, but spend more time on chance candidates
# A landmark stays in view for a few keyframes after it was described, so it votes for them too.
_VOTE_WEIGHTS = np.array([1.0, 0.8, 0.6, 0.4, 0.2])
# This many candidates are tried in the session's own map, and as many in other maps. It bounds the
# cost of a search in any size of fleet.
_RANKED_KEYFRAMES = 40  # are considered; those further down have too few votes to matter
_CANDIDATES_PER_KIND = 2
_CANDIDATE_KEYFRAMES = 4  # the landmarks of this many keyframes around a candidate propose the pose
_SHARED_LANDMARKS = 5  # a candidate that shares as many with the keyframe is being tracked already
# These standard deviations are in rad, and as a share of the scene's depth. A proposed pose is
# rough. One that the odometry carries over from a tracked keyframe is better.
_PROPOSAL_DEVIATIONS = 0.02
_STEP_DEVIATIONS = 0.01
# A hypothesis lasts while it has this many inliers. That is fewer than confirm it, because the
# views may overlap more in the next keyframes.
_LEAST_INLIERS = 10


class Recogniser:
    """Holds the index of descriptors, and each session's hypothesis."""

    def __init__(self, atlas: Atlas, counts: LoopCounts) -> None:
        self._atlas, self._counts, self.index = atlas, counts, DescriptorIndex()
        indexed = np.flatnonzero(atlas.observations["indexed"])
        self.index.add(
            atlas.observations["descriptor"][indexed], atlas.observations["keyframe"][indexed]
        )
        # By session: a map keyframe, the pose of the session's odometry frame relative to it, and
        # the tolerance with which it was matched.
        self._hypotheses: dict[int, tuple[int, np.ndarray, Tolerance]] = {}
        self._alike: dict[int, np.ndarray] = {}  # by session: keyframes near its last place code

    def add(self, incoming: IncomingKeyframe, keyframe: int, chosen: np.ndarray) -> None:
        """Index the descriptors of some observations of a map keyframe, and its place code."""
        observations = self._atlas.observations_of(keyframe)
        # Equal descriptors enter once, or a blank image would fill one bucket of the index.
        descriptors, first = np.unique(observations["descriptor"][chosen], return_index=True)
        observations["indexed"][np.flatnonzero(chosen)[first]] = True
        self.index.add(descriptors, np.full(len(descriptors), keyframe))
        if incoming.message.place_code:
            add_place_code(self._atlas, keyframe, incoming.message.place_code)

    def suppose(self, incoming: IncomingKeyframe, location: Location) -> None:
        """Make a location of the keyframe its session's hypothesis."""
        self._hypotheses[incoming.session] = (
            location.keyframe,
            location.T_keyframe_imu @ inverse(incoming.message.T_odom_imu),
            location.tracked.tolerance,
        )

    def forget(self, session: int) -> None:
        """Drop the hypothesis and the place candidates of a session that has ended."""
        self._hypotheses.pop(session, None)
        self._alike.pop(session, None)

    def recognise(
        self, stream: SessionStream, tracked: Location | None, search: bool
    ) -> Location | None:
        """Test the session's hypothesis, and if `search` is set look for new ones.

        Return the location of the stream's last keyframe, if a hypothesis is confirmed.
        """
        incoming = stream.recent[-1]
        inliers = tracked.tracked.landmarks if tracked else np.zeros(0, np.int64)
        tracked_landmarks = inliers[inliers != NONE]
        if incoming.message.place_code:
            self._alike[incoming.session] = alike_keyframes(
                self._atlas, incoming.message.place_code
            )
        best: Location | None = None
        for keyframe, T_map_cam, tolerance in self._proposals(incoming, tracked_landmarks, search):
            map_id = int(self._atlas.map_of(keyframe))
            location = locate(
                self._atlas, incoming, map_id, T_map_cam, _PROPOSAL_DEVIATIONS, tolerance=tolerance
            )
            if not location or location.tracked.inliers < _LEAST_INLIERS:
                continue
            if tracked and self._is_same_pose(location, tracked):
                continue
            if location.tracked.inliers >= MIN_INLIERS:
                self._counts.add(incoming.session, keyframe, Stage.VERIFIED)
                if self._confirm(stream, map_id, location):
                    return location
            if not best or location.tracked.inliers > best.tracked.inliers:
                best = location
        if best:
            self.suppose(incoming, best)
        return None

    def _is_same_pose(self, location: Location, tracked: Location) -> bool:
        """Tell whether a recognised location only repeats the one that tracking has found."""
        atlas = self._atlas
        if atlas.map_of(location.keyframe) != atlas.map_of(tracked.keyframe):
            return False
        T_keyframe_imu = atlas.T_a_b(location.keyframe, tracked.keyframe) @ tracked.T_keyframe_imu
        return not location.is_far_from(T_keyframe_imu)

    def _proposals(
        self, incoming: IncomingKeyframe, tracked_landmarks: np.ndarray, search: bool
    ) -> Iterator[tuple[int, np.ndarray, Tolerance]]:
        """Yield map keyframes, each with a rough pose of the camera in its map."""
        atlas, T_odom_cam = self._atlas, incoming.message.T_odom_cam
        if hypothesis := self._hypotheses.pop(incoming.session, None):
            keyframe, T_keyframe_odom, tolerance = hypothesis
            self._counts.add(incoming.session, keyframe, Stage.CANDIDATES, Stage.MATCHED)
            T_map_odom = atlas.keyframes["T_map_imu"][keyframe] @ T_keyframe_odom
            yield keyframe, T_map_odom @ T_odom_cam, tolerance
        if not search:
            return
        for keyframe, tolerance in self._candidates(incoming, tracked_landmarks):
            self._counts.add(incoming.session, keyframe, Stage.CANDIDATES)
            T_map_cam = atlas.T_map_cam(keyframe)
            around = neighbours(atlas, int(atlas.map_of(keyframe)), T_map_cam).keyframes
            row = atlas.keyframes.rows[keyframe]
            same_pass = around[is_recent(atlas, around, row["session"], row["number"])]
            local = local_map(atlas, same_pass[:_CANDIDATE_KEYFRAMES])
            proposed = propose_pose(incoming.features, T_odom_cam, local, tolerance)
            if proposed is not None:
                self._counts.add(incoming.session, keyframe, Stage.MATCHED)
                yield keyframe, proposed, tolerance

    def _candidates(
        self, incoming: IncomingKeyframe, tracked_landmarks: np.ndarray
    ) -> Iterator[tuple[int, Tolerance]]:
        """Yield the best keyframes of a few sessions: by votes, and then by place codes."""
        atlas = self._atlas
        alike = self._alike.get(incoming.session, np.zeros(0, np.int64))
        own_map = atlas.sessions["map"][incoming.session]
        for ranked, tolerance in ((self._voted(incoming), STRICT), (alike, LOOSE)):
            ranked = ranked[~is_recent(atlas, ranked, incoming.session, incoming.number)]
            ranked = ranked[:_RANKED_KEYFRAMES]
            ranked = ranked[atlas.count_shared(ranked, tracked_landmarks) < _SHARED_LANDMARKS]
            _, best_of_sessions = np.unique(atlas.keyframes["session"][ranked], return_index=True)
            tried = Counter[bool]()
            for keyframe in ranked[np.sort(best_of_sessions)].tolist():
                in_own_map = bool(atlas.map_of(keyframe) == own_map)
                tried[in_own_map] += 1
                if tried[in_own_map] <= _CANDIDATES_PER_KIND:
                    yield keyframe, tolerance

    def _voted(self, incoming: IncomingKeyframe) -> np.ndarray:
        """Return the keyframes that enough descriptors vote for, by falling votes."""
        keyframes, counts = np.unique(
            self.index.search(incoming.features.descriptors), return_counts=True
        )
        # A session's successive keyframes get successive keys.
        table = self._atlas.keyframes
        keys = (table["session"][keyframes] << 32) | table["number"][keyframes]
        order = np.argsort(keys)
        keys, keyframes, counts = keys[order], keyframes[order], counts[order]
        votes = np.zeros(len(keys))
        for age, weight in enumerate(_VOTE_WEIGHTS):
            earlier = keys.searchsorted(keys - age)
            votes += weight * counts[earlier] * (keys[earlier] == keys - age)
        return keyframes[np.argsort(-votes, kind="stable")[: (votes >= _MIN_VOTES).sum()]]

    def _confirm(self, stream: SessionStream, map_id: int, location: Location) -> bool:
        """Track a hypothesis back through the latest keyframes, and weigh the evidence."""
        session = self._atlas.sessions.rows[stream.recent[-1].session]
        merging = bool(session["map"] != map_id)
        adrift = bool(session["adrift"]) and not merging
        if not is_supported([location.tracked], adrift):
            return False
        newest, *older = reversed(stream.recent)
        views: list[tuple[Features, Tracked]] = [(newest.features, location.tracked)]
        T_map_odom = location.tracked.T_map_cam @ inverse(newest.message.T_odom_cam)
        for incoming in older:
            found = locate(
                self._atlas,
                incoming,
                map_id,
                T_map_odom @ incoming.message.T_odom_cam,
                _STEP_DEVIATIONS,
                tolerance=location.tracked.tolerance,
            )
            if found:
                views.append((incoming.features, found.tracked))
                if found.tracked.inliers >= _LEAST_INLIERS:
                    T_map_odom = found.tracked.T_map_cam @ inverse(incoming.message.T_odom_cam)
        return confirms(views, merging, adrift)
