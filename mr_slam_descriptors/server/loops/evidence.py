"""Weighs a pose in the map by how much of the view it explains.

Wherever the map expects landmarks, a track that matches one counts for the pose, and a track that
does not counts against it. Two kinds of look-alike must fail:

- An aisle like another has the same racks with other goods. It matches all over the view, but
  thinly, and many corners lie in the right spots but look different. In two simulated warehouses,
  99% of such aisles had a support below 0.13 of their chances. True revisits mostly have over 0.3.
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

# A session that is adrift after a restart is already misplaced, and a wrong loop there can be
# undone. So it needs only this share of the usual support.
_ADRIFT_DISCOUNT = 0.7
_MIN_KEYFRAMES = 3  # must have enough inliers; more would be safer, but miss brief revisits
# A rack that two simulated buildings shared explained at most 0.53 of the scene, and true revisits
# explain 0.5 to 1. A loop needs less than a merge, because the pose graph also has to agree.
_MIN_EXPLAINED_SHARE_TO_MERGE, _MIN_EXPLAINED_SHARE = 0.65, 0.5
# A match explains the points within this share of their range. A larger share bridges the gaps
# between true matches, but lets a small look-alike explain more.
_NEAR_SHARE = 0.25


def is_supported(tracked: Sequence[Tracked], adrift: bool = False) -> bool:
    """Tell whether enough of the tracks that could match do, which rules out a similar aisle."""
    least_share = tracked[0].tolerance.least_support * (_ADRIFT_DISCOUNT if adrift else 1)
    support = sum(each.support for each in tracked)
    chances = sum(each.chances for each in tracked)
    return support >= least_share * chances


def confirms(views: Sequence[tuple[Features, Tracked]], merging: bool, adrift: bool) -> bool:
    """Tell whether some keyframes, tracked under one hypothesis, confirm it together."""
    tracked = [each for _, each in views]
    enough = sum(each.inliers >= MIN_INLIERS for each in tracked) >= _MIN_KEYFRAMES
    least_share = _MIN_EXPLAINED_SHARE_TO_MERGE if merging else _MIN_EXPLAINED_SHARE
    return enough and is_supported(tracked, adrift) and _explained_share(views) >= least_share


def _explained_share(views: Sequence[tuple[Features, Tracked]]) -> float:
    """Return the share of the scene that lies near some match, where the map covers it."""
    points = np.vstack([transform(t.T_map_cam, f.bearings * f.ranges_m[:, None]) for f, t in views])
    ranges_m = np.concatenate([features.ranges_m for features, _ in views])
    covered = np.concatenate([each.covered for _, each in views])
    matched = np.concatenate([each.landmarks != NONE for _, each in views])
    reaches_m = _NEAR_SHARE * ranges_m[covered]
    explained = KDTree(points[matched]).query(points[covered])[0] < reaches_m
    # Each part of the scene counts alike, however many corners it has.
    neighbour_counts = KDTree(points[covered]).query_ball_point(
        points[covered], reaches_m, return_length=True
    )
    return float(np.average(explained, weights=1 / neighbour_counts))
