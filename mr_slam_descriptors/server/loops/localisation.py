"""Finds a keyframe's pose among the landmarks that earlier passes left near a predicted pose."""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import angle_rad, inverse
from mr_slam_descriptors.server.loops.local_map import (
    MAX_VIEW_DISTANCE,
    Neighbours,
    is_recent,
    local_map,
    neighbours,
)
from mr_slam_descriptors.server.loops.tolerance import STRICT, Tolerance
from mr_slam_descriptors.server.loops.tracking import Tracked, track
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.stream import IncomingKeyframe
from mr_slam_descriptors.server.map.tables import NONE

LOCAL_KEYFRAMES = 20  # their landmarks form the local map; more find few more matches
# These are in rad, and as a share of the scene's depth.
_MAX_DEVIATIONS = 0.05  # a wider search finds matches by chance
_FAR = 0.015  # bundle adjustment takes a larger correction for outliers, so the pose graph makes it


@dataclass(frozen=True)
class Location:
    """Where a keyframe is, relative to a map keyframe."""

    keyframe: int  # of those near it, the one with which it has the most landmarks in common
    T_keyframe_imu: np.ndarray  # (4, 4)
    T_map_imu: np.ndarray  # (4, 4), when it was tracked
    depth_m: float  # of the scene, as the nearest map keyframe sees it
    tracked: Tracked
    earlier: Neighbours  # the keyframes of earlier passes near it

    def is_far_from(self, T_keyframe_imu: np.ndarray) -> bool:
        """Tell whether another estimate differs by more than bundle adjustment can correct."""
        error = inverse(T_keyframe_imu) @ self.T_keyframe_imu
        return bool(max(angle_rad(error), np.linalg.norm(error[:3, 3]) / self.depth_m) > _FAR)


def locate(
    atlas: Atlas,
    incoming: IncomingKeyframe,
    map_id: int,
    T_map_cam: np.ndarray,
    deviations: float,
    variances: np.ndarray | float = 0.0,
    sessions: np.ndarray | None = None,
    within: float = MAX_VIEW_DISTANCE,
    tolerance: Tolerance = STRICT,
) -> Location | None:
    """Track a keyframe from a predicted pose. Return None if no earlier pass is near it.

    The prediction's standard `deviations` are in rad, and as a share of the scene's depth. It may
    have further `variances` in rad² and m². `sessions` is a mask of those whose keyframes may be
    used, and one of these must lie `within` this view distance. The caller judges the result, which
    may have no inliers.
    """
    near = neighbours(atlas, map_id, T_map_cam)
    earlier = near.where(~is_recent(atlas, near.keyframes, incoming.session, incoming.number))
    if sessions is not None:
        earlier = earlier.where(sessions[atlas.keyframes["session"][earlier.keyframes]])
    if not (len(earlier.keyframes) and len(incoming.bearings) and earlier.distances[0] < within):
        return None
    keyframes = earlier.keyframes[:LOCAL_KEYFRAMES]
    depth_m = float(atlas.keyframes["depth_m"][keyframes[0]])
    units = np.array([1.0, depth_m])
    total = np.minimum(np.sqrt((deviations * units) ** 2 + variances), _MAX_DEVIATIONS * units)
    tracked = track(incoming.features, local_map(atlas, keyframes), T_map_cam, total, tolerance)
    inliers = tracked.landmarks[tracked.landmarks != NONE]
    keyframe = int(keyframes[atlas.count_shared(keyframes, inliers).argmax()])
    T_map_imu = tracked.T_map_cam @ inverse(incoming.T_imu_cam)
    T_keyframe_imu = inverse(atlas.keyframes["T_map_imu"][keyframe]) @ T_map_imu
    return Location(keyframe, T_keyframe_imu, T_map_imu, depth_m, tracked, earlier)
