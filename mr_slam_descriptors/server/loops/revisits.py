"""More matches for a bundle adjustment, between the keyframes that the map now puts close together.

The loops found on the way are few, and which they are depends on the order in which keyframes came.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from mr_slam_descriptors.numerics.geometry import inverse
from mr_slam_descriptors.server.loops.landmark_index import RECENT_KEYFRAMES
from mr_slam_descriptors.server.loops.verification import match, verify
from mr_slam_descriptors.server.map.landmarks import track_numbers
from mr_slam_descriptors.server.map.session import MapKeyframe

_MAX_TRIES, _TRIES_PER_KEYFRAME, _TRIES_PER_SESSION = 1500, 6, 2
_NEIGHBOURS = 100
_MAX_APART = 0.8  # turned in rad, and moved as a share of the typical range, together
_MAX_RESIDUAL_M = 1.0  # of a measured pose from the map's


def revisit_matches(
    keyframes: Sequence[MapKeyframe], sessions: np.ndarray, T_map_imu: np.ndarray
) -> list[np.ndarray]:
    """Pairs (N, 2) of track numbers, for each two keyframes whose overlap agrees with the map."""
    matches = []
    for a, b in _close_pairs(keyframes, sessions, T_map_imu):
        proposal = match(keyframes[a], keyframes[b])
        if proposal and (overlap := verify(keyframes[a], keyframes[b], proposal)):
            residual = inverse(T_map_imu[a]) @ T_map_imu[b] - overlap.T_a_b
            if np.linalg.norm(residual[:3, 3]) < _MAX_RESIDUAL_M:
                matches.append(track_numbers(sessions[[a, b]], overlap.track_ids))
    return matches


def _close_pairs(
    keyframes: Sequence[MapKeyframe], sessions: np.ndarray, T_map_imu: np.ndarray
) -> list[tuple[int, int]]:
    ranges_m = np.concatenate([keyframe.tracks.ranges_m for keyframe in keyframes])
    if not len(ranges_m):
        return []
    cameras = T_map_imu @ np.array([keyframe.T_imu_cam for keyframe in keyframes])
    views = np.hstack([cameras[:, :3, 3] / np.median(ranges_m), cameras[:, :3, 2]])
    tries = int(np.clip(_MAX_TRIES // len(keyframes), 1, _TRIES_PER_KEYFRAME))
    tree, pairs = KDTree(views), set[tuple[int, int]]()
    for a in range(0, len(keyframes), max(len(keyframes) // _MAX_TRIES, 1)):
        apart, rows = tree.query(views[a], _NEIGHBOURS, distance_upper_bound=_MAX_APART)
        taken = Counter[int]()
        for b in rows[np.isfinite(apart)].tolist():
            recent = sessions[b] == sessions[a] and abs(a - b) < RECENT_KEYFRAMES
            if not recent and taken[sessions[b]] < _TRIES_PER_SESSION and taken.total() < tries:
                taken[sessions[b]] += 1
                pairs.add((min(a, b), max(a, b)))
    return sorted(pairs)
