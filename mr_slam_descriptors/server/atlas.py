"""Groups sessions into maps and optimises each.

An atlas is a pure function of a snapshot. So it can be built away from the receiving thread, and
a merge whose loops later lose their case is simply not made again.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mr_slam_descriptors.geometry import level_alignment
from mr_slam_descriptors.server.loops import Loop, earned
from mr_slam_descriptors.server.pose_graph import optimise


@dataclass(frozen=True)
class Snapshot:
    T_odom_imu: Sequence[np.ndarray]  # per session, (keyframes, 4, 4)
    loops: Sequence[Loop]  # verified, but not yet trusted


@dataclass(frozen=True)
class Atlas:
    """A session that no loop ties is absent: its map is its odometry."""

    map_ids: dict[int, int] = field(default_factory=dict)  # a map is named for its first session
    T_map_imu: dict[int, np.ndarray] = field(default_factory=dict)  # (keyframes, 4, 4)
    loops: list[Loop] = field(default_factory=list)


def build_atlas(snapshot: Snapshot) -> Atlas:
    loops = earned(snapshot.loops, snapshot.T_odom_imu)
    maps = _join(loops, snapshot.T_odom_imu)
    while True:
        atlas = Atlas()
        for T_map_odom in maps:
            odometry = {session: snapshot.T_odom_imu[session] for session in T_map_odom}
            own = [loop for loop in loops if loop.a.session in T_map_odom]
            T_map_imu, holding = optimise(odometry, T_map_odom, own)
            atlas.map_ids.update(dict.fromkeys(T_map_odom, min(T_map_odom)))
            atlas.T_map_imu.update(T_map_imu)
            atlas.loops.extend(holding)
        loops = earned(atlas.loops, snapshot.T_odom_imu)
        before, maps = maps, _join(loops, snapshot.T_odom_imu)
        if [set(each) for each in maps] == [set(each) for each in before]:
            return atlas


def _join(loops: Sequence[Loop], T_odom_imu: Sequence[np.ndarray]) -> list[dict[int, np.ndarray]]:
    """For each group of sessions that loops connect, a first guess at each one's T_map_odom."""
    touching = defaultdict(list)
    for loop in loops:
        touching[loop.a.session].append(loop)
        touching[loop.b.session].append(loop)
    maps: list[dict[int, np.ndarray]] = []
    for first in sorted(touching):
        if any(first in each for each in maps):
            continue
        T_map_odom, queue = {first: np.eye(4)}, deque(touching[first])
        while queue:
            loop = queue.popleft()
            a, b = loop.a.session, loop.b.session
            if a in T_map_odom and b in T_map_odom:
                continue
            by_a, by_b = T_odom_imu[a][loop.a.place] @ loop.T_a_b, T_odom_imu[b][loop.b.place]
            known, new, ours, theirs = (a, b, by_a, by_b) if a in T_map_odom else (b, a, by_b, by_a)
            T_map_odom[new] = T_map_odom[known] @ level_alignment(ours, theirs)
            queue.extend(touching[new])
        maps.append(T_map_odom)
    return maps
