"""Groups sessions into maps and optimises each.

An atlas is a pure function of a snapshot. So it can be built away from the receiving thread, and
a merge whose loops later lose their case is simply not made again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mr_slam_descriptors.numerics.geometry import inverse, level_alignment
from mr_slam_descriptors.server.loops.constraints import Loops
from mr_slam_descriptors.server.loops.screening import Screen
from mr_slam_descriptors.server.optimisation.odometry_paths import OdometryPath, OdometryPaths
from mr_slam_descriptors.server.optimisation.pose_graph import MAX_RESIDUAL, solve
from mr_slam_descriptors.server.optimisation.reduced_graph import ReducedGraph


@dataclass(frozen=True)
class Snapshot:
    routes: Sequence[OdometryPath]  # per session
    loops: Loops  # verified, but not yet trusted
    level: bool = True  # every route has z up


def _no_loops() -> np.ndarray:
    return np.zeros(0, int)


@dataclass(frozen=True)
class Atlas:
    """A session that no loop ties is absent: its map is its odometry."""

    map_ids: dict[int, int] = field(default_factory=dict)  # a map is named for its first session
    T_map_imu: dict[int, np.ndarray] = field(default_factory=dict)  # (keyframes, 4, 4)
    accepted: np.ndarray = field(default_factory=_no_loops)  # rows of the snapshot's loops
    withdrawn: np.ndarray = field(default_factory=_no_loops)  # in a cluster, but against the others


def build_atlas(snapshot: Snapshot) -> Atlas:
    routes, loops = OdometryPaths(snapshot.routes), snapshot.loops
    screen = Screen(routes, loops)
    clusters = screen.clusters(np.arange(len(loops)))
    earned = _all_of(clusters)
    while True:
        groups = screen.consensus(clusters)
        maps, chosen = _join(groups, screen, routes, snapshot), _all_of(groups)
        map_ids, T_map_imu, holding = {}, {}, []
        for T_map_odom in maps:
            own = chosen[np.isin(loops.a[chosen, 0], list(T_map_odom))]
            poses, held = _optimise(routes, T_map_odom, loops.subset(own), snapshot.level)
            map_ids.update(dict.fromkeys(T_map_odom, min(T_map_odom)))
            T_map_imu.update(poses)
            holding.append(own[held])
        accepted = _all_of(holding)
        if len(accepted) < len(chosen):
            clusters = screen.clusters(accepted)
            still = _join(screen.consensus(clusters), screen, routes, snapshot)
            if sorted(map(sorted, still)) != sorted(map(sorted, maps)):
                continue
        return Atlas(map_ids, T_map_imu, accepted, np.setdiff1d(earned, accepted))


def _all_of(groups: Sequence[np.ndarray]) -> np.ndarray:
    return np.sort(np.concatenate([_no_loops(), *groups]))


def _join(
    groups: Sequence[np.ndarray], screen: Screen, routes: OdometryPaths, snapshot: Snapshot
) -> list[dict[int, np.ndarray]]:
    """For each set of sessions that loops connect, a first guess at each one's T_map_odom.

    The pairs with the most loops go first, so a weak tie never decides where a session lies.
    """
    maps: dict[int, dict[int, np.ndarray]] = {}  # by each of their sessions
    for loop in (group[0] for group in sorted(groups, key=len, reverse=True)):
        (a, _), (b, keyframe) = snapshot.loops.a[loop].tolist(), snapshot.loops.b[loop].tolist()
        map_a, map_b = (maps.setdefault(session, {session: np.eye(4)}) for session in (a, b))
        if map_a is not map_b:
            T_a_b, T_b_imu = (
                screen.T_odoma_odomb[loop],
                routes.T_odom_imu[routes.starts[b] + keyframe],
            )
            T_a_b = level_alignment(T_a_b @ T_b_imu, T_b_imu) if snapshot.level else T_a_b
            T_mapa_mapb = map_a[a] @ T_a_b @ inverse(map_b[b])
            map_a.update({session: T_mapa_mapb @ T for session, T in map_b.items()})
            maps.update(dict.fromkeys(map_b, map_a))
    return [each for session, each in maps.items() if session == min(each)]


def _optimise(
    routes: OdometryPaths, T_map_odom: dict[int, np.ndarray], loops: Loops, level: bool
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """Each session's poses, in the frame of the first, and which of the loops hold."""
    sessions = sorted(T_map_odom)
    graph = ReducedGraph(routes, sessions)
    frames = inverse(T_map_odom[sessions[0]]) @ np.array([T_map_odom[each] for each in sessions])
    of_node = np.searchsorted(sessions, routes.sessions[graph.nodes])
    guess, edges = frames[of_node] @ routes.T_odom_imu[graph.nodes], graph.loop_edges(loops)
    T_map_node = solve(guess, graph.odometry_edges(), graph.thinned(edges), level)
    ends = np.diff(routes.starts)[sessions].cumsum()
    poses = np.split(graph.interpolate(T_map_node), ends[:-1])
    return dict(zip(sessions, poses, strict=True)), edges.residuals(T_map_node) <= MAX_RESIDUAL
