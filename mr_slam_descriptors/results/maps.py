"""The server's maps as users read them: trajectories, landmarks, loops and the pose graph."""

from collections import defaultdict
from functools import cached_property
from itertools import count

import numpy as np

from mr_slam_descriptors.numerics.geometry import Trajectory
from mr_slam_descriptors.results.naming import numbered
from mr_slam_descriptors.server.map.landmarks import fuse
from mr_slam_descriptors.server.map.session import Session
from mr_slam_descriptors.server.optimisation.odometry_paths import OdometryPath, OdometryPaths
from mr_slam_descriptors.server.optimisation.reduced_graph import Edges, ReducedGraph
from mr_slam_descriptors.server.server import Server

_EMPTY_PATH = OdometryPath(np.zeros((0, 4, 4)), np.zeros((0, 2)))


class Map:
    """A snapshot of one map. Everything in it is in the map's frame, which has z up."""

    def __init__(
        self, server: Server, sessions: list[Session], loops: np.ndarray, names: dict[int, str]
    ) -> None:
        self._bundle = bundle = server.bundle(sessions, loops)
        self._loops = server.closer.loops.subset(loops)
        self._odometry_paths = {session.index: session.route() for session in sessions}
        self.poses = np.concatenate(list(bundle.T_map_imu.values()))  # of every keyframe
        pieces = defaultdict(list)
        for session in sessions:
            pieces[names[session.index]].append(server.trajectory(session))
        self.trajectories = {name: _joined(pieces[name]) for name in sorted(pieces)}

    @cached_property
    def landmarks(self) -> np.ndarray:
        """The positions (N, 3) of the landmarks that at least two keyframes have observed."""
        keyframes = self._bundle.keyframes
        sessions = np.repeat(list(keyframes), [len(each) for each in keyframes.values()])
        every_keyframe = [keyframe for each in keyframes.values() for keyframe in each]
        observations = fuse(every_keyframe, sessions, self.poses, self._bundle.matches)
        if not len(observations):
            return np.zeros((0, 3))
        return observations.positions()[np.bincount(observations.landmarks) > 1]

    @property
    def loops(self) -> np.ndarray:
        """The positions (N, 2, 3) of the two keyframes that each loop joins."""
        edges = self._graph.loop_edges(self._loops)
        return self.poses[np.column_stack([edges.a, edges.b]), :3, 3]

    @property
    def edges(self) -> Edges:
        """The pose graph's edges between rows of `poses`: first odometry, and then loops."""
        return Edges.joined([self._graph.odometry_edges(), self._graph.loop_edges(self._loops)])

    @cached_property
    def _graph(self) -> ReducedGraph:
        # OdometryPaths is indexed by session, so the sessions of other maps get an empty path.
        paths = [
            self._odometry_paths.get(index, _EMPTY_PATH)
            for index in range(max(self._odometry_paths) + 1)
        ]
        return ReducedGraph(OdometryPaths(paths), list(self._odometry_paths), whole=True)


def read_maps(server: Server) -> list[Map]:
    """Return the server's maps, in the order of their trajectories' names."""
    names = _trajectory_names(server)
    maps = [Map(server, sessions, loops, names) for sessions, loops in server.groups()]
    return sorted(maps, key=lambda each: min(each.trajectories))


def _trajectory_names(server: Server) -> dict[int, str]:
    """Name each session's trajectory `<robot>`, `<robot>.2` and so on.

    A robot's sessions share a trajectory if they are in one map and their stamps do not overlap.
    """

    def can_share(a: Session, b: Session) -> bool:
        return server.map_id(a) == server.map_id(b) and not _overlap(a, b)

    names = {}
    trajectories = defaultdict[str, list[Session]](list)  # the sessions so far, by name
    for session in server.sessions:
        if not session.keyframes:
            continue
        for number in count(1):
            name = numbered(session.robot, number)
            if all(can_share(session, other) for other in trajectories[name]):
                break
        trajectories[name].append(session)
        names[session.index] = name
    return names


def _overlap(a: Session, b: Session) -> bool:
    """Return whether two sessions of one robot cover some of the same time."""
    return max(a.keyframes[0].stamp_ns, b.keyframes[0].stamp_ns) <= min(
        a.keyframes[-1].stamp_ns, b.keyframes[-1].stamp_ns
    )


def _joined(pieces: list[Trajectory]) -> Trajectory:
    """Join pieces of a trajectory in the order of their stamps."""
    stamps_ns = np.concatenate([piece.stamps_ns for piece in pieces])
    stamps_ns, order = np.unique(stamps_ns, return_index=True)
    return Trajectory(stamps_ns, np.concatenate([piece.poses for piece in pieces])[order])
