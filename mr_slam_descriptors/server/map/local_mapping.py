"""Matches a map keyframe with the keyframes around it, and fuses duplicate landmarks."""

import numpy as np

from mr_slam_descriptors.server.loops.local_map import features_of, is_recent, local_map, neighbours
from mr_slam_descriptors.server.loops.localisation import LOCAL_KEYFRAMES
from mr_slam_descriptors.server.loops.tracking import MIN_INLIERS, match_at, track
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.tables import NONE

_RECENT_KEYFRAMES = 6  # a corner that the robot loses is seldom found again later than this
# These landmarks are still uncertain along their rays, where a rack repeats itself. False matches
# there shrank the scale by 1% in a warehouse, so the descriptors must be close.
_RECENT_BITS = 10
# The pose has just been adjusted, so the search is narrow.
_REMATCH_DEVIATIONS = 0.004  # in rad, and as a share of the scene's depth


def predecessors(atlas: Atlas, keyframe: int, count: int) -> np.ndarray:
    """Return a keyframe and those just before it in its session, up to `count`, oldest first."""
    chain = [keyframe]
    while len(chain) < count and atlas.keyframes["by_odometry"][chain[-1]]:
        chain.append(int(atlas.keyframes["parent"][chain[-1]]))
    return np.array(chain[::-1])


def fuse_with_recent(atlas: Atlas, keyframe: int) -> None:
    """Fuse a keyframe's landmarks with those whose tracks its robot has just lost."""
    recent = predecessors(atlas, keyframe, _RECENT_KEYFRAMES + 1)[:-1]
    if len(recent):
        features = features_of(atlas, keyframe)
        local, T_map_cam = local_map(atlas, recent), atlas.T_map_cam(keyframe)
        _fuse(atlas, features.landmarks, match_at(features, local, T_map_cam, _RECENT_BITS))


def fuse_with_other_passes(atlas: Atlas, keyframe: int) -> None:
    """Fuse a keyframe's landmarks with copies that other passes made before a loop tied them."""
    row, T_map_cam = atlas.keyframes.rows[keyframe], atlas.T_map_cam(keyframe)
    near = neighbours(atlas, int(atlas.map_of(keyframe)), T_map_cam).keyframes
    others = near[~is_recent(atlas, near, row["session"], row["number"])][:LOCAL_KEYFRAMES]
    if len(others):
        features = features_of(atlas, keyframe)
        deviations = _REMATCH_DEVIATIONS * np.array([1.0, row["depth_m"]])
        tracked = track(features, local_map(atlas, others), T_map_cam, deviations)
        if tracked.inliers >= MIN_INLIERS // 2:
            _fuse(atlas, features.landmarks, tracked.landmarks)


def _fuse(atlas: Atlas, own: np.ndarray, matches: np.ndarray) -> None:
    atlas.fuse(own[matches != NONE], matches[matches != NONE])
