"""The server's maps as users read them: trajectories, landmarks, loops and the pose graph."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from mr_slam_descriptors.numerics.geometry import Trajectory
from mr_slam_descriptors.results.naming import numbered
from mr_slam_descriptors.server.map.landmarks import fuse
from mr_slam_descriptors.server.map.session import Session
from mr_slam_descriptors.server.optimisation.odometry_paths import OdometryPath, OdometryPaths
from mr_slam_descriptors.server.optimisation.reduced_graph import Edges, ReducedGraph
from mr_slam_descriptors.server.server import Server

_NO_ROUTE = OdometryPath(np.zeros((0, 4, 4)), np.zeros((0, 2)))


class Map:
    """As it was when it was read. All is in one frame, which has z up."""

    def __init__(
        self, server: Server, sessions: list[Session], loops: np.ndarray, names: dict[int, str]
    ) -> None:
        self._bundle = bundle = server.bundle(sessions, loops)
        self._loops = server.closer.loops.subset(loops)
        self._routes = {session.index: session.route() for session in sessions}
        self.poses = np.concatenate(list(bundle.T_map_imu.values()))  # of every keyframe
        own = defaultdict(list)
        for session in sessions:
            own[names[session.index]].append(server.trajectory(session))
        self.trajectories = {name: _joined(own[name]) for name in sorted(own)}

    @cached_property
    def landmarks(self) -> np.ndarray:
        """Positions (N, 3) of those that two keyframes or more have seen."""
        keyframes = self._bundle.keyframes
        sessions = np.repeat(list(keyframes), [len(each) for each in keyframes.values()])
        every_keyframe = [keyframe for each in keyframes.values() for keyframe in each]
        observations = fuse(every_keyframe, sessions, self.poses, self._bundle.matches)
        if not len(observations):
            return np.zeros((0, 3))
        return observations.positions()[np.bincount(observations.landmarks) > 1]

    @property
    def loops(self) -> np.ndarray:
        """The positions (N, 2, 3) of each one's keyframes."""
        edges = self._graph.loop_edges(self._loops)
        return self.poses[np.column_stack([edges.a, edges.b]), :3, 3]

    @property
    def edges(self) -> Edges:
        """Between rows of `poses`: the steps of each session, and then the loops."""
        return Edges.joined([self._graph.odometry_edges(), self._graph.loop_edges(self._loops)])

    @cached_property
    def _graph(self) -> ReducedGraph:
        routes = [self._routes.get(index, _NO_ROUTE) for index in range(max(self._routes) + 1)]
        return ReducedGraph(OdometryPaths(routes), list(self._routes), whole=True)


def read_maps(server: Server) -> list[Map]:
    """Return the server's maps, in the order of their trajectories' names."""
    names = _trajectory_names(server)
    maps = [Map(server, sessions, loops, names) for sessions, loops in server.groups()]
    return sorted(maps, key=lambda each: min(each.trajectories))


def _trajectory_names(server: Server) -> dict[int, str]:
    """Name each session's trajectory `<robot>`, `<robot>.2` and so on.

    A robot's sessions share a trajectory if they are in one map and their stamps do not overlap.
    """
    names, trajectories = {}, defaultdict[str, list[list[Session]]](list)
    for session in (each for each in server.sessions if each.keyframes):
        own = trajectories[session.robot]
        fitting = (
            number
            for number, others in enumerate(own)
            if server.map_id(others[0]) == server.map_id(session)
            and not any(_overlap(session, other) for other in others)
        )
        if (number := next(fitting, len(own))) == len(own):
            own.append([])
        own[number].append(session)
        names[session.index] = numbered(session.robot, number + 1)
    return names


def _overlap(a: Session, b: Session) -> bool:
    return max(a.keyframes[0].stamp_ns, b.keyframes[0].stamp_ns) <= min(
        a.keyframes[-1].stamp_ns, b.keyframes[-1].stamp_ns
    )


def _joined(pieces: list[Trajectory]) -> Trajectory:
    stamps_ns = np.concatenate([piece.stamps_ns for piece in pieces])
    stamps_ns, order = np.unique(stamps_ns, return_index=True)
    return Trajectory(stamps_ns, np.concatenate([piece.poses for piece in pieces])[order])
