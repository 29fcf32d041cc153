"""The tables of map.db, their checksums, and the migration from earlier formats."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mr_slam_descriptors.errors import InputError

VERSION = 2
TABLES = MESSAGES, CHUNKS, MANIFESTS = "messages", "chunks", "manifests"
# The rows of the manifests table.
INGEST, MAP, FRAMES = 1, 2, 3

_APPLICATION_ID = int.from_bytes(b"MRSL")
_LOCK_WAIT_S = 2
_COLUMNS = "(id INTEGER PRIMARY KEY, bytes BLOB NOT NULL, checksum INTEGER NOT NULL)"
FRAME_SAMPLES = 100  # poses of a session that record the frame of its map


def connect(name: str) -> sqlite3.Connection:
    db = sqlite3.connect(name, isolation_level=None, check_same_thread=False, timeout=_LOCK_WAIT_S)
    db.text_factory = bytes  # damage can turn a blob into text that is not UTF-8
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    with db:
        db.execute("BEGIN")
        yield


def checksum(row_id: int, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(row_id.to_bytes(8, "little", signed=True)))


def is_sound(row_id: int, data: object, stored_checksum: object) -> bool:
    return isinstance(data, bytes) and stored_checksum == checksum(row_id, data)


def put_row(db: sqlite3.Connection, table: str, row_id: int, data: bytes) -> None:
    db.execute(f"REPLACE INTO {table} VALUES (?, ?, ?)", (row_id, data, checksum(row_id, data)))


def get_row(db: sqlite3.Connection, table: str, row_id: int) -> bytes | None:
    """Return a row's bytes, or None if the row is missing or damaged."""
    try:
        row = db.execute(f"SELECT * FROM {table} WHERE id = ?", (row_id,)).fetchone()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_CORRUPT:
            raise
        return None
    return row[1] if row and is_sound(*row) else None


def has_tables(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT name FROM sqlite_master").fetchall())


def create(db: sqlite3.Connection) -> None:
    with transaction(db):
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        _create_tables(db)


def format_of(db: sqlite3.Connection, name: str) -> int:
    """Return the version of a map's format, and refuse a file that this release cannot read."""
    if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
        raise InputError(f"{name}: this is not a map saved by mr-slam")
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if not 1 <= version <= VERSION:
        raise InputError(
            f"{name}: the map is of version {version}; this release reads 1 to {VERSION}"
        )
    return version


def migrate_from_1(db: sqlite3.Connection) -> None:
    """Keep the log, from which the map is built again, and the poses that give its frame."""
    with transaction(db):
        db.execute("ALTER TABLE messages RENAME TO old_messages")
        _create_tables(db)
        for row_id, data in db.execute("SELECT id, CAST(bytes AS BLOB) FROM old_messages"):
            put_row(db, MESSAGES, row_id, data)
        frames = []
        for robot, boot_id, number, blob in db.execute(
            "SELECT robot, run, number, adjusted FROM sessions"
        ):
            if isinstance(blob, bytes) and blob and len(blob) % 128 == 0:
                poses = np.frombuffer(blob, "<f8").reshape(-1, 4, 4)
                numbers = range(0, len(poses), len(poses) // FRAME_SAMPLES + 1)
                samples = [[each, poses[each].tolist()] for each in numbers]
                frames.append([[robot.decode("latin-1"), boot_id, number], samples])
        manifest = {"position": 0, "chunks": [], "content": frames}
        put_row(db, MANIFESTS, FRAMES, json.dumps(manifest).encode())
        db.execute("DROP TABLE old_messages")
        db.execute("DROP TABLE sessions")


def _create_tables(db: sqlite3.Connection) -> None:
    for table in TABLES:
        db.execute(f"CREATE TABLE {table} {_COLUMNS}")
    db.execute(f"PRAGMA user_version = {VERSION}")
