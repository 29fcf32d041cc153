"""Weighs a pose in the map by how much of the view it explains.

Wherever the map expects landmarks, a track that matches one counts for the pose, and a track that
does not counts against it. Two kinds of look-alike must fail:

- An aisle like another has the same racks with other goods. It matches all over the view, but
  thinly, and many corners lie in the right spots but look different. In two simulated warehouses
  the support was at most 0.11 of the chances, where true revisits had 0.37, and on real clips 0.27.
- A second copy of a poster or a rack matches densely, but only where it stands. So most tracks must
  also lie near some match.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from mr_slam_descriptors.numerics.geometry import transform
from mr_slam_descriptors.server.loops.local_map import Features
from mr_slam_descriptors.server.loops.tracking import MIN_INLIERS, Tracked
from mr_slam_descriptors.server.map.tables import NONE

_MIN_SUPPORT_SHARE = 0.15
_MIN_KEYFRAMES = 3  # that have enough inliers
_MIN_EXPLAINED_SHARE = 0.85  # true revisits on real clips mostly have over 0.9
_NEAR_SHARE = 0.25  # of a track's range


def is_supported(*tracked: Tracked) -> bool:
    """Tell whether keyframes match too much of what the map covers to be in a look-alike."""
    return sum(each.support for each in tracked) >= _MIN_SUPPORT_SHARE * sum(each.chances for each in tracked)


def confirms(views: Sequence[tuple[Features, Tracked]]) -> bool:
    """Tell whether some keyframes, tracked under one hypothesis, confirm it together."""
    tracked = [each for _, each in views]
    if sum(each.inliers >= MIN_INLIERS for each in tracked) < _MIN_KEYFRAMES:
        return False
    if not is_supported(*tracked):
        return False
    points = np.vstack([transform(t.T_map_cam, f.bearings * f.ranges_m[:, None]) for f, t in views])
    ranges_m = np.concatenate([features.ranges_m for features, _ in views])
    covered = np.concatenate([each.covered for each in tracked])
    matched = np.concatenate([each.landmarks != NONE for each in tracked])
    distances_m = KDTree(points[matched]).query(points[covered])[0]
    return bool(np.mean(distances_m < _NEAR_SHARE * ranges_m[covered]) >= _MIN_EXPLAINED_SHARE)
