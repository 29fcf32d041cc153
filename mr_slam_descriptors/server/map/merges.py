"""Merges two maps, and splits them again when the merge turns out to be false."""

from collections.abc import Callable

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel
from mr_slam_descriptors.numerics.geometry import inverse, level_alignment
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.dead_reckoning import odometry_variances
from mr_slam_descriptors.server.map.tables import CHANGED, NONE, GrowingTable

# Takes a function that edits the rows of the redundant keyframes in place, and applies it to all.
RedundantEditor = Callable[[Callable[[np.ndarray], None]], None]


def merge_maps(atlas: Atlas, a: int, b: int, T_a_b: np.ndarray, evidence: int) -> None:
    """Merge the maps of two keyframes. The map whose first session is older keeps its frame.

    `evidence` is the number of matched tracks with which the merge's audit starts.
    """
    T_map_imu = atlas.keyframes["T_map_imu"]
    map_a = atlas.map_of(a)
    map_b = atlas.map_of(b)
    T_mapa_mapb = level_alignment(T_map_imu[a] @ T_a_b, T_map_imu[b])
    if map_a < map_b:
        kept, gone, T_kept_gone = map_a, map_b, T_mapa_mapb
    else:
        kept, gone, T_kept_gone = map_b, map_a, inverse(T_mapa_mapb)
    moved = atlas.keyframes_in(int(gone))
    atlas.move(moved, T_kept_gone)
    atlas.keyframes["steadiness"][moved] = 0
    atlas.sessions["map"][atlas.sessions["map"] == gone] = kept
    merge = atlas.merges.append()
    merge["sessions"] = atlas.keyframes["session"][[a, b]]
    merge["keyframes"] = (a, b)
    merge["matched"] = evidence


def second_side(atlas: Atlas, merge: int) -> np.ndarray:
    """Return a mask of the sessions that stay tied to a merge's second session without it."""
    standing = ~atlas.merges["undone"]
    standing[merge] = False
    side = np.zeros(len(atlas.sessions), bool)
    side[atlas.merges["sessions"][merge, 1]] = True
    _spread(atlas.merges["sessions"][standing], side)
    return side


@kernel("i8[:, :]", "b1[::1]")
def _spread(edges: np.ndarray, reached: np.ndarray) -> None:
    """Mark every node that the edges connect to a marked one."""
    spreading = True
    while spreading:
        spreading = False
        for a, b in edges:
            if reached[a] != reached[b]:
                reached[a] = reached[b] = spreading = True


def undo_merge(atlas: Atlas, merge: int, edit_redundant: RedundantEditor) -> np.ndarray:
    """Cut every tie between a merge's two sides. Return the mask of the sessions that leave."""
    sessions, side = atlas.sessions, second_side(atlas, merge)
    map_id = sessions["map"][side][0]
    in_map, keyframes = sessions["map"] == map_id, atlas.keyframes_in(map_id)
    # The side that holds the map's first session keeps its id and its frame.
    leaving = (in_map & ~side) if side[map_id] else side
    atlas.merges["undone"][merge] = True
    sessions["map"][leaving] = np.flatnonzero(leaving)[0]

    keyframe_leaves = leaving[atlas.keyframes["session"]]
    _split_landmarks(atlas, keyframes, keyframe_leaves)
    crossing = keyframe_leaves[atlas.loops["a"]] != keyframe_leaves[atlas.loops["b"]]
    atlas.loops = GrowingTable(atlas.loops.rows[~crossing])
    _cut_parents(atlas, keyframe_leaves)
    edit_redundant(lambda rows: _cut_references(atlas, rows, leaving, keyframe_leaves))
    for session in np.flatnonzero(in_map).tolist():
        row = sessions.rows[session]
        if row["reference"] != NONE and keyframe_leaves[row["reference"]] != leaving[session]:
            row["reference"], row["T_reference_imu"], row["variances"] = _by_odometry(
                atlas, session, row["last_stamp_ns"], row["T_odom_imu"]
            )

    if not atlas.merges["restart"][merge]:
        # The side that leaves goes back to the odometry frame of its first keyframe.
        first = atlas.keyframes.rows[keyframe_leaves.argmax()]
        T_odom_map = level_alignment(first["T_odom_imu"], first["T_map_imu"])
        atlas.move(np.flatnonzero(keyframe_leaves), T_odom_map)
    else:
        sessions["adrift"][leaving] = False
    sessions["tracked_keyframes"][in_map] = 0
    atlas.keyframes["state"][keyframes] = CHANGED
    return leaving


def _split_landmarks(atlas: Atlas, keyframes: np.ndarray, keyframe_leaves: np.ndarray) -> None:
    """Replace each landmark that both sides observe by one for each side."""
    landmarks = atlas.observations["landmark"]
    leaves = keyframe_leaves[atlas.observations["keyframe"]]
    shared = np.intersect1d(landmarks[leaves], landmarks[~leaves])
    observations = np.flatnonzero(np.isin(landmarks, shared))
    # Each group is one landmark as one side sees it. Its first observation starts the new landmark.
    _, firsts, groups = np.unique(
        2 * landmarks[observations] + leaves[observations], return_index=True, return_inverse=True
    )
    atlas.landmarks["observations"][shared] = 0
    atlas.landmarks["first_observation"][shared] = NONE
    new = len(atlas.landmarks) + np.arange(len(firsts))
    atlas.attach(observations[firsts], np.full(len(firsts), NONE))
    atlas.attach(np.delete(observations, firsts), np.delete(new[groups], firsts))
    # While the maps were merged, matched tracks were left out of the descriptor index, and each
    # side made the other's landmarks fade. Undo both.
    atlas.observations["indexed"][observations] |= atlas.observations["starts_track"][observations]
    seen = atlas.landmarks_of(keyframes)
    atlas.landmarks["faded"][seen], atlas.landmarks["expected"][seen] = False, 0
    atlas.keyframes["retired"][keyframes] = False


def _cut_parents(atlas: Atlas, keyframe_leaves: np.ndarray) -> None:
    """Tie each keyframe whose parent is on the other side to its own session instead."""
    parents = atlas.keyframes["parent"]
    crossing = (parents != NONE) & (keyframe_leaves != keyframe_leaves[parents])
    for keyframe in np.flatnonzero(crossing):
        row = atlas.keyframes.rows[keyframe]
        if row["number"] == 0:
            row["parent"] = _end_of_previous_session(atlas, row["session"])
            row["T_parent_imu"] = atlas.T_a_b(row["parent"], int(keyframe))
        else:
            row["parent"], row["T_parent_imu"], row["variances"] = _by_odometry(
                atlas, row["session"], row["stamp_ns"] - 1, row["T_odom_imu"]
            )


def _end_of_previous_session(atlas: Atlas, session: int) -> int:
    """Return the last map keyframe before a session's restart, or NONE if no restart ties it."""
    merges = atlas.merges
    tie = merges["restart"] & ~merges["undone"] & (merges["sessions"][:, 1] == session)
    earlier = np.flatnonzero(np.isin(atlas.keyframes["session"], merges["sessions"][tie, 0]))
    return int(earlier.max(initial=NONE))


def _cut_references(
    atlas: Atlas, rows: np.ndarray, leaving: np.ndarray, keyframe_leaves: np.ndarray
) -> None:
    """Tie each redundant keyframe whose reference is on the other side to its own session."""
    for index in np.flatnonzero(leaving[rows["session"]] != keyframe_leaves[rows["reference"]]):
        row = rows[index]
        T_odom_imu = np.vstack([row["T_odom_imu"], [0, 0, 0, 1]])
        row["reference"], T_reference_imu, _ = _by_odometry(
            atlas, row["session"], row["stamp_ns"], T_odom_imu
        )
        row["T_reference_imu"] = T_reference_imu[:3]


def _by_odometry(
    atlas: Atlas, session: int, stamp_ns: int, T_odom_imu: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray]:
    """Place an odometry pose relative to its session's last map keyframe at or before a stamp.

    Return that keyframe, the relative pose, and its variances.
    """
    own = np.flatnonzero(atlas.keyframes["session"] == session)
    count_before = int(atlas.keyframes["stamp_ns"][own].searchsorted(stamp_ns, "right"))
    keyframe = own[max(count_before - 1, 0)]
    step = inverse(atlas.keyframes["T_odom_imu"][keyframe]) @ T_odom_imu
    period_s = (int(stamp_ns) - int(atlas.keyframes["stamp_ns"][keyframe])) * 1e-9
    return keyframe, step, odometry_variances(step, period_s, atlas.sessions["external"][session])
