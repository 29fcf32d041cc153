"""Copies what can still be read out of a map whose SQLite pages are damaged."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import suppress

from mr_slam_descriptors.server.store import schema
from mr_slam_descriptors.server.store.schema import CHUNKS, MANIFESTS, MESSAGES, DamageError

# A damaged inner page hides hundreds of others. After this many missing messages the log has ended.
_MAX_GAP = 10_000


def has_damaged_pages(db: sqlite3.Connection) -> bool:
    try:
        return db.execute("PRAGMA quick_check(1)").fetchone() != (b"ok",)
    except sqlite3.DatabaseError as error:
        if not schema.means_damage(error):
            raise
        return True


def salvage(damaged: sqlite3.Connection, fresh: sqlite3.Connection) -> None:
    """Copy every sound row into an empty map."""
    copy_log(lambda position: schema.get_row(damaged, MESSAGES, position), fresh)
    for kind in schema.MANIFEST_KINDS:
        try:
            manifest = schema.get_row(damaged, MANIFESTS, kind)
        except DamageError:
            # It stays a row with a wrong checksum, so that its reader names the loss.
            fresh.execute("INSERT INTO manifests VALUES (?, x'', -1)", (kind,))
            continue
        if manifest:
            schema.put_row(fresh, MANIFESTS, kind, manifest)
            for chunk in json.loads(manifest)["chunks"]:
                with suppress(DamageError):
                    if data := schema.get_row(damaged, CHUNKS, chunk):
                        schema.put_row(fresh, CHUNKS, chunk, data)


def copy_log(message_at: Callable[[int], bytes | None], fresh: sqlite3.Connection) -> None:
    """Copy the messages that can be read. They are read one by one, as a scan stops at damage."""
    position = last_found = 0
    while (position := position + 1) < last_found + _MAX_GAP:
        with suppress(DamageError):
            if data := message_at(position):
                schema.put_row(fresh, MESSAGES, position, data)
                last_found = position
