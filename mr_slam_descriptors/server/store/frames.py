"""Keeps a map in its frame when it has to be built again from the log.

That happens after damage, and to a map of an earlier format. A few poses of each map's first
session are saved apart from the map, and the new map is aligned with them.
"""

from collections.abc import Sequence

import numpy as np

from mr_slam_descriptors.numerics.geometry import fit_level_alignment
from mr_slam_descriptors.numerics.tables import at_most
from mr_slam_descriptors.protocol.records import SessionId
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.store.schema import FRAME_SAMPLES, FRAMES
from mr_slam_descriptors.server.store.store import DamageError, Manifest, Store


def save_frames(store: Store, atlas: Atlas, session_ids: Sequence[SessionId]) -> None:
    frames = []
    for map_id in np.unique(atlas.sessions["map"]).tolist():
        rows = at_most(np.flatnonzero(atlas.keyframes["session"] == map_id), FRAME_SAMPLES)
        numbers, poses = atlas.keyframes["number"][rows], atlas.keyframes["T_map_imu"][rows]
        frames.append(
            [session_ids[map_id], list(zip(numbers.tolist(), poses.tolist(), strict=True))]
        )
    store.put_manifest(FRAMES, Manifest(0, [], frames))


def load_frames(store: Store) -> dict[SessionId, dict[int, np.ndarray]]:
    """Return the saved poses, by session and by the keyframe's number."""
    try:
        manifest = store.manifest(FRAMES)
    except DamageError as damage:
        store.report_damage(damage, "a map that is built again may move a little")
        return {}
    frames = manifest.content if manifest else []
    return {
        SessionId(*key): {number: np.array(T) for number, T in samples} for key, samples in frames
    }


def restore_frames(
    atlas: Atlas, session_ids: Sequence[SessionId], frames: dict[SessionId, dict[int, np.ndarray]]
) -> None:
    for map_id in np.unique(atlas.sessions["map"]).tolist():
        saved = frames.get(session_ids[map_id], {})
        rows = np.flatnonzero(
            (atlas.keyframes["session"] == map_id) & np.isin(atlas.keyframes["number"], list(saved))
        )
        T_saved_imu = np.array(
            [saved[number] for number in atlas.keyframes["number"][rows].tolist()]
        )
        if len(rows) and np.isfinite(T_saved_imu).all():
            atlas.move(
                atlas.keyframes_in(map_id),
                fit_level_alignment(T_saved_imu, atlas.keyframes["T_map_imu"][rows]),
            )
