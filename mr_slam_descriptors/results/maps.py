"""The server's maps as users read them: trajectories, landmarks, loops and the pose graph."""

from collections import defaultdict
from functools import cached_property
from itertools import count

import numpy as np

from mr_slam_descriptors.numerics.geometry import Trajectory, inverse, pose
from mr_slam_descriptors.results.naming import numbered
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.tables import NONE
from mr_slam_descriptors.server.mapper import Mapper
from mr_slam_descriptors.server.optimisation.odometry_factors import parent_edges
from mr_slam_descriptors.server.optimisation.pose_factors import Edges
from mr_slam_descriptors.server.server import Server

# The pose graph ties a redundant keyframe to its map keyframe about this well, in rad and m.
_REDUNDANT_COVARIANCE = np.diag([0.002] * 3 + [0.02] * 3) ** 2


class Map:
    """A snapshot of one map. Everything in it is in the map's frame, which has z up."""

    def __init__(self, atlas: Atlas, map_id: int, redundant: np.ndarray, names: list[str]) -> None:
        """`redundant` holds its redundant keyframes, and `names` the trajectory of each session."""
        self.id, keyframes = map_id, atlas.keyframes_in(map_id)
        T_reference_imu = pose(
            redundant["T_reference_imu"][:, :, :3], redundant["T_reference_imu"][:, :, 3]
        )
        sessions = np.append(atlas.keyframes["session"][keyframes], redundant["session"])
        stamps_ns = np.append(atlas.keyframes["stamp_ns"][keyframes], redundant["stamp_ns"])
        order = np.lexsort([stamps_ns, sessions])
        T_map_imu = atlas.keyframes["T_map_imu"]
        # These are the poses of every keyframe, session by session.
        self.poses = np.concatenate(
            [T_map_imu[keyframes], T_map_imu[redundant["reference"]] @ T_reference_imu]
        )[order]
        sessions, stamps_ns = sessions[order], stamps_ns[order]

        self.trajectories = {}
        for name in sorted({names[session] for session in np.unique(sessions)}):
            rows = np.flatnonzero(np.array([each == name for each in names])[sessions])
            rising_ns, firsts = np.unique(stamps_ns[rows], return_index=True)
            self.trajectories[name] = Trajectory(rising_ns, self.poses[rows[firsts]])

        landmarks = atlas.landmarks_of(keyframes)
        shown = (atlas.landmarks["observations"][landmarks] > 1) & ~atlas.landmarks["faded"][
            landmarks
        ]
        # These are the positions (N, 3) of the landmarks that at least two keyframes have observed.
        self.landmarks = atlas.positions(landmarks[shown])

        pose_rows, row_of = np.argsort(order), np.zeros(len(atlas.keyframes), int)
        row_of[keyframes] = pose_rows[: len(keyframes)]
        steps = parent_edges(atlas, keyframes[atlas.keyframes["parent"][keyframes] != NONE], 0.0)
        loops = atlas.loops.rows[atlas.map_of(atlas.loops["a"]) == map_id]
        self._steps = row_of[steps.a], row_of[steps.b], steps.covariances
        self._loops = row_of[loops["a"]], row_of[loops["b"]], loops["covariance"]
        covariances = np.broadcast_to(_REDUNDANT_COVARIANCE, (len(redundant), 6, 6))
        self._references = row_of[redundant["reference"]], pose_rows[len(keyframes) :], covariances

    @property
    def loops(self) -> np.ndarray:
        """The positions (N, 2, 3) of the two keyframes that each loop joins."""
        return self.poses[np.column_stack(self._loops[:2]), :3, 3]

    @cached_property
    def edges(self) -> Edges:
        """The pose graph's edges between rows of `poses`: first a spanning tree, and then loops."""
        a, b, covariances = map(
            np.concatenate, zip(self._steps, self._references, self._loops, strict=True)
        )
        return Edges(a, b, inverse(self.poses[a]) @ self.poses[b], covariances)


def read_maps(server: Server) -> list[Map]:
    """Return the server's maps, in the order of their trajectories' names."""
    atlas, names = server.mapper.atlas, _trajectory_names(server.mapper)
    redundant = np.concatenate(list(server.mapper.snapshots.redundant()))
    map_ids = atlas.sessions["map"][redundant["session"]]
    maps = [
        Map(atlas, each, redundant[map_ids == each], names)
        for each in np.unique(atlas.sessions["map"]).tolist()
    ]
    return sorted(maps, key=lambda each: min(each.trajectories))


def _trajectory_names(mapper: Mapper) -> list[str]:
    """Name each session's trajectory `<robot>`, `<robot>.2` and so on.

    A robot's sessions share a trajectory if they are in one map and their stamps do not overlap.
    """

    def can_share(a: np.void, b: np.void) -> bool:
        overlap = max(a["first_stamp_ns"], b["first_stamp_ns"]) <= min(
            a["last_stamp_ns"], b["last_stamp_ns"]
        )
        return a["map"] == b["map"] and not overlap

    names = []
    trajectories = defaultdict[str, list[np.void]](list)  # the sessions so far, by name
    for session_id, session in zip(mapper.session_ids, mapper.atlas.sessions.rows, strict=True):
        for number in count(1):
            name = numbered(session_id.robot, number)
            if all(can_share(session, other) for other in trajectories[name]):
                break
        trajectories[name].append(session)
        names.append(name)
    return names
