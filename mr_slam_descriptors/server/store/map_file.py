"""map.db as a file: locking it, noticing that it has gone, and asking about it from outside."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.server.store.schema import connect, format_of, has_tables

_HEADER_BYTES = 100  # of an SQLite file


class MapFile:
    """A locked SQLite file, which can tell whether it is still the one at its path."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        with ExitStack() as on_error:
            self.db = on_error.enter_context(closing(connect(str(path))))
            self.db.executescript(
                "PRAGMA locking_mode=EXCLUSIVE; PRAGMA synchronous=FULL; "
                "PRAGMA secure_delete=OFF; "  # Debian's default writes zeros over each old chunk
                "BEGIN EXCLUSIVE; ROLLBACK"  # a commit would edit a truncated file's header
            )
            # It stays open, as closing any descriptor of a file drops the process's locks on it.
            self._descriptor = os.open(path, os.O_RDONLY)
            on_error.pop_all()
        self.remember_state()

    def remember_state(self) -> None:
        self._state = self._read_state()

    def is_at_its_path(self) -> bool:
        try:
            return os.path.samestat(self.path.stat(), os.fstat(self._descriptor))
        except OSError:
            return False

    def was_overwritten(self) -> bool:
        """Tell whether another program has written into the file, as `cp` onto it does."""
        return self._read_state() != self._state

    def copy_to(self, path: Path) -> None:
        """Copy the file byte for byte."""
        with open(self._descriptor, "rb", closefd=False) as source, path.open("xb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())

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


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a saved map to read it, and refuse a file that is not one."""
    if not path.is_file():
        raise InputError(f"{path}: no such saved map; it is the map.db among a run's results")
    with (
        as_input_error(f"{path}: cannot open the map", sqlite3.Error),
        closing(connect(str(path))) as db,
    ):
        format_of(db, str(path))
        yield db


def check_map(path: Path) -> None:
    """Refuse a file that is not a saved map which this release can read."""
    with reading(path):
        pass


def holds_data(path: Path) -> bool:
    """Tell whether the file exists, and is not the blank one that a kill at its creation left."""
    if not path.exists():
        return False
    with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=0)) as db:
        return has_tables(db)
    return True


def starts_with(path: Path, beginning: Path) -> bool:
    """Tell whether the log of one map begins with the log of another, and so grew from it.

    Every message holds its robot's random boot id, so it is enough to compare the last one.
    """
    with reading(beginning) as db:
        last = db.execute("SELECT id, bytes FROM messages ORDER BY id DESC LIMIT 1").fetchone()
    with reading(path) as db:
        return (
            not last
            or db.execute("SELECT id, bytes FROM messages WHERE id = ?", last[:1]).fetchone()
            == last
        )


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
