"""Copies what can still be read out of a map whose SQLite pages are damaged."""

import json
import sqlite3

from mr_slam_descriptors.server.store import schema
from mr_slam_descriptors.server.store.schema import CHUNKS, MANIFESTS, MESSAGES

# A damaged inner page hides hundreds of others. After this many missing messages the log has ended.
_MAX_GAP = 10_000


def has_damaged_pages(db: sqlite3.Connection) -> bool:
    try:
        return db.execute("PRAGMA quick_check(1)").fetchone() != (b"ok",)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_CORRUPT:
            raise
        return True


def salvage(damaged: sqlite3.Connection, fresh: sqlite3.Connection) -> None:
    """Copy every sound row into a blank database. Rows are read by id, as a scan would stop."""

    def copy(table: str, row_id: int) -> bytes | None:
        if data := schema.get_row(damaged, table, row_id):
            schema.put_row(fresh, table, row_id, data)
        return data

    schema.create(fresh)
    with schema.transaction(fresh):
        row_id = last_found = 0
        while (row_id := row_id + 1) < last_found + _MAX_GAP:
            if copy(MESSAGES, row_id):
                last_found = row_id
        for kind in (schema.INGEST, schema.MAP, schema.FRAMES):
            if manifest := copy(MANIFESTS, kind):
                for chunk in json.loads(manifest)["chunks"]:
                    copy(CHUNKS, chunk)
