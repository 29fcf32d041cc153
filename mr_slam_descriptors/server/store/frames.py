"""Keeps a map in its frame when it has to be built again from the log.

That happens after damage, and to a map of another release. A few poses of each map's first session
are saved apart from the map, and the new map is aligned with them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import fit_level_alignment
from mr_slam_descriptors.numerics.tables import at_most
from mr_slam_descriptors.protocol.records import SessionId
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.store.schema import FRAME_SAMPLES, FRAMES, DamageError
from mr_slam_descriptors.server.store.store import Manifest, Store


@dataclass(frozen=True)
class SavedFrames:
    # The column of the keyframes' table that identifies a pose. It is the stamp, because a damaged
    # message changes the numbers after it. Format 1 has only the numbers.
    key: str
    poses: dict[SessionId, dict[int, np.ndarray]]  # each is a T_map_imu


def save_frames(
    store: Store, position: int, atlas: Atlas, session_ids: Sequence[SessionId]
) -> None:
    sessions = []
    for map_id in np.unique(atlas.sessions["map"]).tolist():
        rows = at_most(np.flatnonzero(atlas.keyframes["session"] == map_id), FRAME_SAMPLES)
        stamps_ns, poses = atlas.keyframes["stamp_ns"][rows], atlas.keyframes["T_map_imu"][rows]
        samples = list(zip(stamps_ns.tolist(), poses.tolist(), strict=True))
        sessions.append([session_ids[map_id], samples])
    store.put_manifest(FRAMES, Manifest(position, [], {"key": "stamp_ns", "sessions": sessions}))


def load_frames(store: Store) -> SavedFrames | None:
    try:
        manifest = store.manifest(FRAMES)
    except DamageError as damage:
        store.report_damage(damage, "if the map has to be built again, its frame may move a little")
        return None
    if not manifest:
        return None
    poses = {
        SessionId(*session_id): {key: np.array(T_map_imu) for key, T_map_imu in samples}
        for session_id, samples in manifest.content["sessions"]
    }
    return SavedFrames(manifest.content["key"], poses)


def restore_frames(atlas: Atlas, session_ids: Sequence[SessionId], frames: SavedFrames) -> None:
    """Move each map so that its first session lies on the saved poses."""
    keys = atlas.keyframes[frames.key]
    for map_id in np.unique(atlas.sessions["map"]).tolist():
        saved = frames.poses.get(session_ids[map_id], {})
        rows = np.flatnonzero((atlas.keyframes["session"] == map_id) & np.isin(keys, list(saved)))
        T_saved_imu = np.array([saved[key] for key in keys[rows].tolist()])
        if len(rows) and np.isfinite(T_saved_imu).all():
            T_saved_map = fit_level_alignment(T_saved_imu, atlas.keyframes["T_map_imu"][rows])
            atlas.move(atlas.keyframes_in(map_id), T_saved_map)
