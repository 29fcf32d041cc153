"""Ties a new map keyframe to the earlier pass that it was tracked against."""

import numpy as np

from mr_slam_descriptors.server.loops.localisation import Location
from mr_slam_descriptors.server.loops.tolerance import LOOSE
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.merges import merge_maps
from mr_slam_descriptors.server.map.tables import NONE
from mr_slam_descriptors.server.optimisation.pose_factors import Edges
from mr_slam_descriptors.server.optimisation.pose_graph import bend_to_loop

# Loops in a row share landmarks, so each is worth less than its own covariance claims.
_INFLATION = 4.0
_FLOOR = np.diag([0.002] * 3 + [0.01] * 3) ** 2  # rad², m²
_MERGE_EVIDENCE_KEYFRAMES = 4  # a new merge starts with the matches of about this many


def close_loop(atlas: Atlas, keyframe: int, location: Location) -> bool:
    """Add a loop's edge, and fuse its landmarks. Return False if the map contradicts it.

    A loop between two maps merges them. A loop that is far from its map's estimate goes through the
    pose graph. Any other is left to bundle adjustment.
    """
    earlier, tracked = location.keyframe, location.tracked
    # Tracking gives the covariance in the map's axes, and an edge has it in the keyframe's.
    R_map_imu = np.kron(np.eye(2), location.T_map_imu[:3, :3])
    covariance = _INFLATION * R_map_imu.T @ tracked.covariance @ R_map_imu + _FLOOR
    if atlas.map_of(earlier) != atlas.map_of(keyframe):
        evidence = _MERGE_EVIDENCE_KEYFRAMES * tracked.inliers
        merge_maps(atlas, earlier, keyframe, location.T_keyframe_imu, evidence)
        atlas.merges["loose"][-1] = tracked.tolerance == LOOSE
    elif location.is_far_from(atlas.T_a_b(earlier, keyframe)):
        loop = Edges(
            np.array([earlier]),
            np.array([keyframe]),
            location.T_keyframe_imu[None],
            covariance[None],
        )
        if not bend_to_loop(atlas, loop):
            return False
    atlas.loops.append()[0] = earlier, keyframe, covariance, tracked.inliers
    session = atlas.sessions.rows[atlas.keyframes["session"][keyframe]]
    session["tracked_keyframes"] = max(session["tracked_keyframes"], 1)
    if atlas.keyframes["session"][earlier] != atlas.keyframes["session"][keyframe]:
        session["adrift"] = False
    matched = tracked.landmarks != NONE
    own = atlas.observations_of(keyframe)["landmark"].astype(np.int64)
    atlas.fuse(own[matched], atlas.current(tracked.landmarks[matched]))
    return True
