"""The saved map: one SQLite file with the log of messages, as docs/store-format.md specifies."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from mr_slam_descriptors.errors import InputError, as_input_error

VERSION = 1

_APPLICATION_ID = int.from_bytes(b"MRSL")
_LOCK_WAIT_S = 2
_HEADER_BYTES = 100  # of an SQLite file
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE sessions (
    id INTEGER PRIMARY KEY, robot TEXT NOT NULL, run INTEGER NOT NULL, number INTEGER NOT NULL,
    adjusted BLOB
);
CREATE TABLE messages (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);
COMMIT;
"""

_Change = tuple[str, tuple[object, ...]]  # an SQL statement and its values

_log = logging.getLogger("mr_slam.server")


class SavedSession(NamedTuple):
    robot: str
    boot_id: int
    number: int
    adjusted: np.ndarray | None  # (keyframes, 4, 4)


class Store:
    """The log of messages. A copy stays in memory, from which a lost file is written again."""

    def __init__(self, path: Path | None = None) -> None:
        """Opens or creates it, and keeps other programs out. Without a path it is in memory."""
        self.name = str(path or ":memory:")
        self._failure: InputError | None = None
        self._file: _MapFile | None = None
        self._changes: list[_Change] = []  # of the current transaction
        self._memory = _connect(":memory:")
        self._memory.executescript(_SCHEMA)
        if not path:
            return
        with as_input_error(f"{path}: cannot open the map", sqlite3.Error), ExitStack() as on_error:
            self._file = on_error.enter_context(closing(_MapFile(Path(path))))
            if _has_tables(self._file.db):
                _check_format(self._file.db, self.name)
                self._copy_from(self._file.db)
            else:
                self._memory.backup(self._file.db)
            self._file.remember_state()
            on_error.pop_all()

    @classmethod
    def copy_of(cls, path: Path) -> Self:
        """Read a saved map into memory. Errors name that file until `save_as` is called."""
        check_map(path)
        store = cls()
        store.name = str(path)
        with _reading(path) as db:
            store._copy_from(db)
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with closing(self._memory):
            try:
                if not self._failure:
                    self.keep_on_disk()
            finally:
                if self._file:
                    self._file.close()

    def save_as(self, path: Path) -> None:
        """Write a store that is only in memory to a new file, and keep that file up to date."""
        with as_input_error(f"{path}: cannot save the map", sqlite3.Error), ExitStack() as on_error:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = on_error.enter_context(closing(_MapFile(path)))
            if _has_tables(file.db):
                raise InputError(f"{path}: holds another map")
            self._memory.backup(file.db)  # one transaction, so a kill leaves a blank file
            file.remember_state()
            on_error.pop_all()
        self._file, self.name = file, str(path)

    def keep_on_disk(self) -> None:
        """Write the map again if its file has been deleted or moved.

        If another file has taken its place, save the map beside that one, and raise an error.
        """
        if not self._file or self._file.is_intact():
            return
        path = self._file.path
        self._file.abandon()
        self._file = None
        try:
            if holds_data(path):
                names = (path.with_suffix(f".rescued.{number}.db") for number in count(1))
                self.save_as(next(each for each in names if not each.exists()))
                raise InputError(
                    f"{path}: was replaced while in use. All that was acknowledged is now in "
                    f"{self.name}; start again from that map"
                )
            self.save_as(path)
        except InputError as error:
            self._failure = error
            raise
        _log.warning("%s was deleted or moved while in use, and has been written again", path)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """What is added inside is on disk afterwards. After one failure, every later one fails."""
        if self._failure:
            raise self._failure
        self._failure = InputError(f"{self.name}: a save was interrupted; open the map again")
        self._changes.clear()
        try:
            yield
            self.keep_on_disk()
            if self._file:
                _commit(self._file.db, self._changes)
                self._file.remember_state()
            _commit(self._memory, self._changes)
            self._failure = None
        except sqlite3.Error as error:
            self._failure = InputError(
                f"{self.name}: cannot save the map: {error}. It holds all that was acknowledged; "
                "free some disk space, and start again from it"
            )
            raise self._failure from error
        self.keep_on_disk()  # the file may have gone during the commit

    def add_session(self, index: int, robot: str, boot_id: int, number: int) -> None:
        self._write("INSERT INTO sessions VALUES (?,?,?,?,NULL)", index, robot, boot_id, number)

    def add_message(self, data: bytes) -> None:
        self._write("INSERT INTO messages (bytes) VALUES (?)", data)

    def set_adjusted(self, index: int, poses: np.ndarray) -> None:
        blob = poses.astype("<f8").tobytes()
        self._write("UPDATE sessions SET adjusted = ? WHERE id = ?", blob, index)

    def sessions(self) -> list[SavedSession]:
        rows = self._memory.execute("SELECT robot, run, number, adjusted FROM sessions ORDER BY id")
        return [
            SavedSession(
                robot,
                boot_id,
                number,
                np.frombuffer(blob, "<f8").reshape(-1, 4, 4) if blob else None,
            )
            for robot, boot_id, number, blob in rows
        ]

    def messages(self) -> Iterator[bytes]:
        return _messages(self._memory)

    def _write(self, statement: str, *values: object) -> None:
        self._changes.append((statement, values))

    def _copy_from(self, db: sqlite3.Connection) -> None:
        self._memory.close()
        self._memory = _connect(":memory:")  # a blank one takes any page size
        db.backup(self._memory)


class _MapFile:
    """A locked SQLite file, which can tell whether it is still the one at its path."""

    def __init__(self, path: Path) -> None:
        self.path, self._state = path.absolute(), (0, b"")
        with ExitStack() as on_error:
            self.db = on_error.enter_context(closing(_connect(str(path))))
            self.db.executescript(
                "PRAGMA locking_mode=EXCLUSIVE; PRAGMA synchronous=FULL; BEGIN EXCLUSIVE; COMMIT"
            )
            # It stays open, as closing any descriptor of a file drops the process's locks on it.
            self._descriptor = os.open(path, os.O_RDONLY)
            on_error.pop_all()

    def remember_state(self) -> None:
        self._state = self._read_state()

    def is_intact(self) -> bool:
        """`cp` onto the file keeps its inode, so its size and header are compared too."""
        try:
            same_file = os.path.samestat(self.path.stat(), os.fstat(self._descriptor))
            return same_file and self._read_state() == self._state
        except OSError:
            return False

    def abandon(self) -> None:
        """Close it without deleting the journal at its path, which may now be another map's."""
        with suppress(sqlite3.Error):
            self.db.execute("PRAGMA journal_mode=PERSIST")
        self.close()

    def close(self) -> None:
        self.db.close()
        os.close(self._descriptor)

    def _read_state(self) -> tuple[int, bytes]:
        return os.fstat(self._descriptor).st_size, os.pread(self._descriptor, _HEADER_BYTES, 0)


def check_map(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such saved map; it is the map.db among a run's results")
    with _reading(path) as db:
        _check_format(db, str(path))
        if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)


def holds_data(path: Path) -> bool:
    """Whether the file exists, and is more than the blank one that a kill at its creation left."""
    if not path.exists():
        return False
    with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=0)) as db:
        return _has_tables(db)
    return True


def starts_with(path: Path, beginning: Path) -> bool:
    """Whether the log of one map begins with the whole log of another, and so grew from it."""
    with _reading(beginning) as db:
        first = list(_messages(db))
    with _reading(path) as db:
        return list(islice(_messages(db), len(first))) == first


@contextmanager
def reserved(path: Path) -> Iterator[None]:
    """Keep other programs from writing to the map, if there is one. Refuse one that is in use."""
    with ExitStack() as stack:
        try:
            db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", timeout=0, uri=True)
            stack.enter_context(closing(db)).execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:  # any other means that there is no map to spare
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise InputError(f"{path}: another server or run is using this map") from error
        yield


def _connect(name: str) -> sqlite3.Connection:
    return sqlite3.connect(
        name, isolation_level=None, check_same_thread=False, timeout=_LOCK_WAIT_S
    )


def _commit(db: sqlite3.Connection, changes: list[_Change]) -> None:
    with db:
        db.execute("BEGIN")
        for statement, values in changes:
            db.execute(statement, values)


def _has_tables(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT * FROM sqlite_master").fetchall())


def _messages(db: sqlite3.Connection) -> Iterator[bytes]:
    return (data for (data,) in db.execute("SELECT bytes FROM messages ORDER BY id"))


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    damage = as_input_error(f"{path}: cannot open the map", sqlite3.Error)
    with damage, closing(sqlite3.connect(path, timeout=_LOCK_WAIT_S)) as db:
        yield db


def _check_format(db: sqlite3.Connection, name: str) -> None:
    if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
        raise InputError(f"{name}: this is not a map saved by mr-slam")
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version != VERSION:
        raise InputError(f"{name}: the map is of version {version}; this release reads {VERSION}")
