"""Keeps the map growing with the area and not with time, and lets it follow a site that changes."""

import numpy as np

from mr_slam_descriptors.numerics.geometry import angle_rad
from mr_slam_descriptors.server.loops.localisation import LOCAL_KEYFRAMES, Location
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.stream import IncomingKeyframe, SessionStream
from mr_slam_descriptors.server.map.tables import NONE

# Every keyframe improves the accuracy, so all are kept while there are few.
ALWAYS_KEPT_KEYFRAMES = 2000
# A keyframe is redundant if the map has enough keyframes with nearly its view, and they explain a
# good share of its tracks. Where they explain less, the site has changed, and more are kept.
_SAME_VIEW_DISTANCE = 0.3  # in the units of MAX_VIEW_DISTANCE
_EXPLAINED_SHARE = 0.35
_ENOUGH_KEYFRAMES = 5  # if they explain that share
_MOST_KEYFRAMES = 15  # if they do not
# This many keyframes are kept when a session meets an earlier pass, to tie the two together.
_TYING_KEYFRAMES = 3
# Less motion than this is rest. Wider limits bear more jitter, but drop a slow robot's views.
_RESTING_M, _RESTING_RAD = 0.02, 0.03

# A landmark is found in about a quarter of the keyframes that expect it. It fades if it is not
# found in this many, which is about four passes.
_MAX_EXPECTED = 60
_RETIRED_SHARE = 0.9  # a keyframe with this share of faded landmarks is no longer tracked against


def is_resting(stream: SessionStream) -> bool:
    """Tell whether the robot has stood still through all the remembered keyframes."""
    if len(stream.recent) != stream.recent.maxlen:
        return False
    poses = np.array([each.message.T_odom_imu for each in stream.recent])
    moved_m = np.linalg.norm(poses[:, :3, 3] - poses[-1, :3, 3], axis=1).max()
    turned_rad = angle_rad(poses[-1].T[:3, :3] @ poses[:, :3, :3]).max()
    return moved_m < _RESTING_M and turned_rad < _RESTING_RAD


def repeats_the_map(atlas: Atlas, incoming: IncomingKeyframe, location: Location) -> bool:
    """Tell whether a tracked keyframe is redundant, because the map has enough like it."""
    if (
        len(atlas.keyframes) < ALWAYS_KEPT_KEYFRAMES
        or atlas.sessions["tracked_keyframes"][incoming.session] <= _TYING_KEYFRAMES
    ):
        return False
    explained = location.tracked.inliers > _EXPLAINED_SHARE * len(incoming.bearings)
    same_views = np.count_nonzero(location.earlier.distances < _SAME_VIEW_DISTANCE)
    return bool(same_views >= (_ENOUGH_KEYFRAMES if explained else _MOST_KEYFRAMES))


def fade_landmarks(atlas: Atlas, location: Location) -> None:
    """Count each landmark that a tracked keyframe missed, and fade those missed too often."""
    expected, tracked = atlas.landmarks["expected"], location.tracked
    expected[tracked.expected] += 1
    expected[tracked.landmarks[tracked.landmarks != NONE]] = 0
    gone = tracked.expected[expected[tracked.expected] >= _MAX_EXPECTED]
    if len(gone):
        faded = atlas.landmarks["faded"]
        faded[gone] = True
        for keyframe in location.earlier.keyframes[:LOCAL_KEYFRAMES].tolist():
            landmarks = atlas.observations_of(keyframe)["landmark"]
            faded_count = np.count_nonzero(faded[landmarks])
            atlas.keyframes["retired"][keyframe] = faded_count > _RETIRED_SHARE * len(landmarks)
