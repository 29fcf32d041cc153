"""Loops, and the test that they must pass together before they may shape a map.

One verified loop proves little: a poster can hang in two places. Loops count once several in a
row agree with the odometry between them, and rest on more than one flat patch.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mr_slam_descriptors.geometry import angle_rad, inverse
from mr_slam_descriptors.server.index import Key
from mr_slam_descriptors.server.verification import Overlap

_MIN_RUN = 3
_NEIGHBOURS = 8
_SLACK_M, _SLACK_PER_M = 0.2, 0.08
_SLACK_RAD = np.radians(3)
_MAX_APART_M = 8.0
_WIDER_THAN_A_POSTER_M = 4.0
_RELIEF = 0.1  # of the range: further off a plane than errors of range explain
_MIN_OFF_PLANE = 5


@dataclass(frozen=True)
class Loop:
    a: Key  # sorts before b
    b: Key
    T_a_b: np.ndarray  # (4, 4)
    covariance: np.ndarray  # (6, 6): rotation, then translation, in b's frame
    centre_a: np.ndarray  # (3,): of the landmarks that support it
    solid: bool  # they do not lie on one plane

    @classmethod
    def between(cls, a: Key, b: Key, overlap: Overlap) -> "Loop":
        points = overlap.support_a
        centre = np.median(points, axis=0)
        return cls(a, b, overlap.T_a_b, overlap.covariance, centre, _is_solid(points))


def earned(loops: Sequence[Loop], T_odom_imu: Sequence[np.ndarray]) -> list[Loop]:
    """The loops that belong to a convincing run. `T_odom_imu` holds each session's poses."""
    by_pair = defaultdict(list)
    for loop in sorted(loops, key=lambda loop: (loop.a, loop.b)):
        by_pair[loop.a.session, loop.b.session].append(loop)
    return [
        loop
        for (a, b), shared in by_pair.items()
        for loop in _convincing(shared, T_odom_imu[a], T_odom_imu[b])
    ]


def _convincing(loops: list[Loop], poses_a: np.ndarray, poses_b: np.ndarray) -> list[Loop]:
    T_odom_a = poses_a[[loop.a.place for loop in loops]]
    T_odom_b = poses_b[[loop.b.place for loop in loops]]
    runs = _runs(T_odom_a @ np.array([loop.T_a_b for loop in loops]), T_odom_b)
    centres = (T_odom_a @ np.array([[*loop.centre_a, 1.0] for loop in loops])[:, :, None])[:, :3, 0]
    kept = []
    for run in np.flatnonzero(np.bincount(runs) >= _MIN_RUN):
        members = [loops[i] for i in np.flatnonzero(runs == run)]
        wide = np.linalg.norm(np.ptp(centres[runs == run], axis=0)) > _WIDER_THAN_A_POSTER_M
        if wide or any(loop.solid for loop in members):
            kept += members
    return kept


def _runs(by_loop: np.ndarray, by_odometry: np.ndarray) -> np.ndarray:
    """Label the groups of loops that agree, given b's poses by each loop and by its odometry."""
    count = len(by_loop)
    i, step = np.divmod(np.arange(count * _NEIGHBOURS), _NEIGHBOURS)
    i, j = i[i + step + 1 < count], (i + step + 1)[i + step + 1 < count]
    motion = inverse(by_odometry[i]) @ by_odometry[j]
    miss = inverse(motion) @ inverse(by_loop[i]) @ by_loop[j]
    apart_m, miss_m = (np.linalg.norm(T[:, :3, 3], axis=1) for T in (motion, miss))
    agree = (miss_m < _SLACK_M + _SLACK_PER_M * apart_m) & (angle_rad(miss) < _SLACK_RAD)
    agree &= apart_m < _MAX_APART_M
    links = coo_array((np.ones(agree.sum()), (i[agree], j[agree])), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _is_solid(points: np.ndarray) -> bool:
    """Whether every plane through three of the points leaves several others well off it."""
    corners = points[np.random.default_rng(0).integers(len(points), size=(3, 50))]
    normals = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    heights = np.abs(points @ normals.T - (corners[0] * normals).sum(axis=1))
    allowed = _RELIEF * np.outer(np.linalg.norm(points, axis=1), np.linalg.norm(normals, axis=1))
    return bool((heights >= allowed).sum(axis=0).min() >= _MIN_OFF_PLANE)
