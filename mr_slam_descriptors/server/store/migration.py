"""Reads a map of format 1, which held the log and each session's adjusted poses."""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any

import numpy as np

from mr_slam_descriptors.server.store import schema
from mr_slam_descriptors.server.store.salvage import copy_log
from mr_slam_descriptors.server.store.schema import FRAME_SAMPLES, FRAMES, MANIFESTS, MESSAGES

_POSE_BYTES = 128


def migrate_from_1(old: sqlite3.Connection, fresh: sqlite3.Connection) -> None:
    """Copy the log, from which the map is built again, and the poses that give its frame."""

    def message_at(position: int) -> bytes | None:
        row = schema.select_row(old, MESSAGES, position, "CAST(bytes AS BLOB)")
        return row[0] if row else None

    copy_log(message_at, fresh)
    content = {"key": "number", "sessions": list(_pose_samples(old))}
    manifest = {"position": 0, "chunks": [], "content": content}
    schema.put_row(fresh, MANIFESTS, FRAMES, json.dumps(manifest).encode())


def _pose_samples(old: sqlite3.Connection) -> Iterator[list[Any]]:
    """Yield each adjusted session's id with some of its poses, by the keyframe's number."""
    query = (
        "SELECT CAST(robot AS BLOB), CAST(run AS INTEGER), CAST(number AS INTEGER), "
        f"CAST(adjusted AS BLOB) FROM sessions WHERE length(adjusted) % {_POSE_BYTES} = 0"
    )
    try:
        for robot, boot_id, number, blob in old.execute(query):
            poses = np.frombuffer(blob, "<f8").reshape(-1, 4, 4)
            numbers = range(0, len(poses), len(poses) // FRAME_SAMPLES + 1)
            samples = [[each, poses[each].tolist()] for each in numbers]
            yield [[robot.decode("latin-1"), boot_id, number], samples]
    except sqlite3.DatabaseError as error:
        if not schema.means_damage(error):
            raise
