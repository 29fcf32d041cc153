"""Goes on testing merges after they are made, and finds those that the evidence now contradicts."""

import numpy as np

from mr_slam_descriptors.server.loops.evidence import is_supported
from mr_slam_descriptors.server.loops.localisation import Location, locate
from mr_slam_descriptors.server.loops.tolerance import LOOSE, STRICT
from mr_slam_descriptors.server.loops.tracking import MIN_INLIERS
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.merges import second_side
from mr_slam_descriptors.server.map.stream import IncomingKeyframe

# A merge is false once it has missed, in one stretch, this many times what it has ever matched,
# and at least about ten keyframes' tracks. Drift also hides the other side, until a loop closes.
_MISSED_PER_MATCHED = 2
_LEAST_MISSED = 1500
_SETTLED_MATCHES = 20_000  # a merge with this many is no longer audited, which saves CPU
_SAME_VIEW_DISTANCE = 0.3  # further away, the other side's landmarks may be hidden behind a wall
# The two sides may have drifted apart, so the search is as wide as for an untracked session.
_DEVIATIONS = 0.02  # in rad, and as a share of the scene's depth
# A confirmed loop that contradicts a merge counts like this many keyframes that found nothing.
_CONTRADICTION_WEIGHT = 8


def audit(atlas: Atlas, incoming: IncomingKeyframe) -> int | None:
    """Track a keyframe against the other side of a merge, and return that merge if it is false.

    The unsettled merges of the keyframe's map take turns, one for each keyframe.
    """
    merges, map_id = atlas.merges, atlas.sessions["map"][incoming.session]
    unsettled = ~(merges["undone"] | merges["restart"]) & (merges["matched"] < _SETTLED_MATCHES)
    in_map = atlas.sessions["map"][merges["sessions"][:, 0]] == map_id
    doubtful = np.flatnonzero(unsettled & in_map)
    if not len(doubtful):
        return None
    merge = int(doubtful[incoming.number % len(doubtful)])
    side = second_side(atlas, merge)
    T_map_cam = atlas.T_map_imu(incoming.session) @ atlas.T_imu_cam(incoming.session)
    other_side = side != side[incoming.session]
    location = locate(
        atlas,
        incoming,
        map_id,
        T_map_cam,
        _DEVIATIONS,
        sessions=other_side,
        within=_SAME_VIEW_DISTANCE,
        tolerance=LOOSE if merges["loose"][merge] else STRICT,
    )
    if location and location.tracked.inliers >= MIN_INLIERS and is_supported([location.tracked]):
        merges["matched"][merge] += location.tracked.inliers
        merges["missed"][merge] = 0
    elif location:
        merges["missed"][merge] += location.tracked.chances - location.tracked.inliers
    return merge if _is_false(atlas, merge) else None


def contradict(atlas: Atlas, session: int, location: Location) -> int | None:
    """Count a confirmed loop that does not fit the map against the weakest merge between its ends.

    Return that merge if it is now taken to be false.
    """
    merges, other = atlas.merges, atlas.keyframes["session"][location.keyframe]
    for merge in np.argsort(merges["matched"], kind="stable").tolist():
        if merges["undone"][merge]:
            continue
        side = second_side(atlas, merge)
        if side[session] != side[other]:
            merges["missed"][merge] += _CONTRADICTION_WEIGHT * location.tracked.chances
            return merge if _is_false(atlas, merge) else None
    return None


def was_undone(atlas: Atlas, a: int, b: int) -> bool:
    """Tell whether a merge by keyframes a and b would repeat one that was undone at that place."""
    positions = atlas.keyframes["T_map_imu"][:, :3, 3]
    for ends in atlas.merges["keyframes"][atlas.merges["undone"] & ~atlas.merges["restart"]]:
        for pair in ([a, b], [b, a]):
            distances_m = np.linalg.norm(positions[ends] - positions[pair], axis=1)
            near = distances_m < atlas.keyframes["depth_m"][ends]
            if near.all() and (atlas.map_of(ends) == atlas.map_of(np.array(pair))).all():
                return True
    return False


def _is_false(atlas: Atlas, merge: int) -> bool:
    row = atlas.merges.rows[merge]
    return bool(row["missed"] > max(_MISSED_PER_MATCHED * row["matched"], _LEAST_MISSED))
