"""The tables of map.db, and the checksums of their rows."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from mr_slam_descriptors.errors import InputError

VERSION = 2
TABLES = MESSAGES, CHUNKS, MANIFESTS = "messages", "chunks", "manifests"
# The rows of the manifests table.
MANIFEST_KINDS = INGEST, MAP, FRAMES = 1, 2, 3
# This many poses of a session record the frame of its map. More would make each save longer.
FRAME_SAMPLES = 100
TEMPORARY = ""  # SQLite's name for a database that spills to a temporary file

_APPLICATION_ID = int.from_bytes(b"MRSL")
_LOCK_WAIT_S = 2
_STATEMENTS = [
    f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL, checksum INTEGER NOT NULL)"
    for table in TABLES
]


class DamageError(Exception):
    """A row cannot be read, or does not match its checksum. The message names the row."""

    def __init__(self, table: str, row_id: int) -> None:
        super().__init__(f"{table.removesuffix('s')} {row_id}")


def connect(name: str) -> sqlite3.Connection:
    db = sqlite3.connect(name, isolation_level=None, check_same_thread=False, timeout=_LOCK_WAIT_S)
    db.text_factory = bytes  # damage can turn a blob into text that is not UTF-8
    # Without this, SQLite reads nothing at all from a file that has been cut short.
    db.execute("PRAGMA writable_schema=ON")
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    with db:
        db.execute("BEGIN")
        yield


def means_damage(error: sqlite3.Error) -> bool:
    """Tell whether an error comes from the file's content, and not from a lock or the disk."""
    return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_TOOBIG)


def checksum(row_id: int, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(row_id.to_bytes(8, "little", signed=True)))


def is_sound(row_id: int, data: object, stored_checksum: object) -> bool:
    return isinstance(data, bytes) and stored_checksum == checksum(row_id, data)


def put_row(db: sqlite3.Connection, table: str, row_id: int, data: bytes) -> None:
    db.execute(f"REPLACE INTO {table} VALUES (?, ?, ?)", (row_id, data, checksum(row_id, data)))


def get_row(db: sqlite3.Connection, table: str, row_id: int) -> bytes | None:
    """Return a row's bytes, or None if there is no such row. Raise `DamageError` if it is bad."""
    row = select_row(db, table, row_id, "id, bytes, checksum")
    if row and not is_sound(*row):
        raise DamageError(table, row_id)
    return row[1] if row else None


def select_row(db: sqlite3.Connection, table: str, row_id: int, columns: str) -> tuple | None:
    """Return some columns of a row, unchecked. Raise `DamageError` if SQLite cannot read them."""
    try:
        return db.execute(f"SELECT {columns} FROM {table} WHERE id = ?", (row_id,)).fetchone()
    except sqlite3.DatabaseError as error:
        if not means_damage(error):
            raise
        raise DamageError(table, row_id) from error


def has_tables(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT name FROM sqlite_master").fetchall())


def create(db: sqlite3.Connection) -> None:
    with transaction(db):
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {VERSION}")
        for statement in _STATEMENTS:
            db.execute(statement)


def format_of(db: sqlite3.Connection, name: str) -> int:
    """Return the version of a map's format, and refuse a file that this release cannot read."""
    if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
        raise InputError(f"{name}: this is not a map saved by mr-slam")
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if not 1 <= version <= VERSION:
        raise InputError(
            f"{name}: the map is of version {version}; this release reads 1 to {VERSION}"
        )
    # With another definition every row could look damaged, and the map would load as an empty one.
    statements = {sql for (sql,) in db.execute("SELECT sql FROM sqlite_master")}
    if version == VERSION and not statements.issuperset(map(str.encode, _STATEMENTS)):
        raise InputError(f"{name}: the map is damaged in its list of tables")
    return version
