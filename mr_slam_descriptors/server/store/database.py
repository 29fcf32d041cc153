"""The connection to map.db, which two threads share, and which outlives the loss of its file."""

import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.server.store import schema
from mr_slam_descriptors.server.store.map_file import MapFile, holds_data, reading
from mr_slam_descriptors.server.store.migration import migrate_from_1
from mr_slam_descriptors.server.store.salvage import has_damaged_pages, salvage

_log = logging.getLogger("mr_slam.server")


class Database:
    """A map of the present format, with sound pages. After one failure, every later use fails."""

    def __init__(self, path: Path | None, copy: bool = False) -> None:
        """Open or create the file, or with `copy` open a temporary copy of it."""
        self.name = str(path or ":memory:")
        self._lock, self._next_in_line = threading.Lock(), threading.Lock()
        self._failure: InputError | None = None
        self._closed = False
        with as_input_error(f"{path}: cannot open the map", sqlite3.Error), ExitStack() as on_error:
            self._file = MapFile(path) if path and not copy else None
            unnamed = schema.TEMPORARY if copy else ":memory:"
            self._db = self._file.db if self._file else schema.connect(unnamed)
            on_error.callback(self._release)
            if path and copy:
                with reading(path) as original:
                    original.backup(self._db)
            elif not schema.has_tables(self._db):
                schema.create(self._db)
            self._make_current()
            if self._file:
                self._file.remember_state()
            on_error.pop_all()

    def close(self) -> None:
        """End the writing, and let go of the file. The map can still be read afterwards."""
        if self._closed:
            return
        try:
            if not self._failure:
                self.keep_on_disk()
        finally:
            self._closed, self._failure = True, InputError(f"{self.name}: the map has been closed")
            if self._file:
                self._release()

    def save_as(self, path: Path) -> None:
        with self._turn():
            self._move_to(path)

    def keep_on_disk(self) -> None:
        with self._turn():
            pass

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        if self._closed and self._file:
            with reading(self._file.path) as db:
                yield db
        elif self._closed:
            yield self._db
        else:
            with self._turn(), as_input_error(f"{self.name}: cannot read the map", sqlite3.Error):
                yield self._db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Make one transaction, which is on disk when the block has ended."""
        with self._turn():
            self._failure = InputError(f"{self.name}: a save was interrupted; open the map again")
            try:
                with schema.transaction(self._db):
                    yield self._db
            except sqlite3.Error as error:
                self._failure = InputError(
                    f"{self.name}: cannot save the map: {error}. It holds all that was "
                    "acknowledged; free some disk space, and start again from it"
                )
                if self._file and not self._file.is_at_its_path():
                    self._file.remember_state()
                    self._restore_file()
                raise self._failure from error
            self._failure = None
            if self._file:
                self._file.remember_state()
            self._check()  # the file may have gone during the commit

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Take the connection, and check the file.

        A thread that waits holds `_next_in_line`, so the other cannot take two turns in a row. With
        one lock alone, a series of transactions could keep an acknowledgement waiting to its end.
        """
        with ExitStack() as stack:
            with self._next_in_line:
                stack.enter_context(self._lock)
            self._check()
            yield

    def _check(self) -> None:
        if self._failure:
            raise self._failure
        try:
            self._restore_file()
        except InputError as error:
            self._failure = error
            raise

    def _make_current(self) -> None:
        """Migrate an earlier format, and mend damaged pages. Both replace the content at once."""
        version, damaged = schema.format_of(self._db, self.name), has_damaged_pages(self._db)
        if version == schema.VERSION and not damaged:
            return
        with closing(schema.connect(schema.TEMPORARY)) as fresh:
            schema.create(fresh)
            with schema.transaction(fresh):
                (migrate_from_1 if version == 1 else salvage)(self._db, fresh)
            if damaged:
                self._report_salvage(fresh)
            fresh.backup(self._db)

    def _report_salvage(self, fresh: sqlite3.Connection) -> None:
        """Say what has been rescued, and keep a copy of the damaged file."""
        (last,) = fresh.execute("SELECT ifnull(max(id), 0) FROM messages").fetchone()
        outcome = f"every row that can be read has been kept, with the log up to message {last}"
        if self._file:
            backup = _unused_path(self._file.path, "damaged")
            self._file.copy_to(backup)
            outcome += f", and the file as it was is {backup}"
        _log.warning("%s is damaged in SQLite's own pages; %s", self.name, outcome)

    def _restore_file(self) -> None:
        if not self._file:
            return
        path = self._file.path
        if self._file.was_overwritten():
            raise InputError(
                f"{path}: another program has written over this map while it was in use; "
                "stop the server before you replace its map"
            )
        if self._file.is_at_its_path():
            return
        if holds_data(path):
            self._move_to(_unused_path(path, "rescued"))
            raise InputError(
                f"{path}: was replaced while in use. All that was acknowledged is now in "
                f"{self.name}; start again from that map"
            )
        self._move_to(path)
        _log.warning("%s was deleted or moved while in use, and has been written again", path)

    def _move_to(self, path: Path) -> None:
        with as_input_error(f"{path}: cannot save the map", sqlite3.Error), ExitStack() as on_error:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = on_error.enter_context(closing(MapFile(path)))
            if schema.has_tables(file.db):
                raise InputError(f"{path}: holds another map")
            self._db.backup(file.db)  # one transaction, so a kill leaves a blank file
            file.remember_state()
            on_error.pop_all()
        self._release()
        self._file, self._db, self.name = file, file.db, str(path)

    def _release(self) -> None:
        if not self._file:
            self._db.close()
        elif self._file.is_at_its_path() and not self._file.was_overwritten():
            self._file.close()
        else:
            self._file.abandon()


def _unused_path(path: Path, word: str) -> Path:
    candidates = (path.with_suffix(f".{word}.{number}.db") for number in count(1))
    return next(each for each in candidates if not each.exists())
