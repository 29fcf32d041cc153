"""The saved map, as docs/store-format.md specifies it.

It holds the log of messages, and snapshots of what has been built from the log up to some position.
A snapshot is a manifest and the chunks that it lists. Two threads may share a store.
"""

import hashlib
import json
import logging
import sqlite3
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.server.store import schema
from mr_slam_descriptors.server.store.map_file import MapFile, holds_data, reading
from mr_slam_descriptors.server.store.salvage import has_damaged_pages, salvage
from mr_slam_descriptors.server.store.schema import CHUNKS, MANIFESTS, MESSAGES

_TEMPORARY = ""  # SQLite's name for a database that spills to a temporary file
_PAGE_MESSAGES = 200  # are read at a time, so that the other thread does not wait long

_log = logging.getLogger("mr_slam.server")


class DamageError(Exception):
    """A row of a snapshot is missing, or does not match its checksum."""


class Manifest(NamedTuple):
    position: int  # the last message that the snapshot includes
    chunks: list[int]
    content: Any


class Store:
    def __init__(self, path: Path | None = None) -> None:
        """Open or create a map, and keep other programs out. Without a path it is in memory."""
        self.name = str(path or ":memory:")
        self._lock = threading.RLock()
        self._failure: InputError | None = None
        with as_input_error(f"{path}: cannot open the map", sqlite3.Error), ExitStack() as on_error:
            self._file = MapFile(Path(path)) if path else None
            self._db = self._file.db if self._file else schema.connect(":memory:")
            on_error.callback(self._close)
            if not schema.has_tables(self._db):
                schema.create(self._db)
            self._make_current()
            on_error.pop_all()

    @classmethod
    def copy_of(cls, path: Path) -> Self:
        """Open a temporary copy of a saved map. Errors name that file until `save_as` is called."""
        store = cls()
        store._db.close()
        store.name, store._db = str(path), schema.connect(_TEMPORARY)
        with reading(path) as db:
            db.backup(store._db)
            store._make_current()
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if not self._failure:
                self.keep_on_disk()
        finally:
            self._close()

    def save_as(self, path: Path) -> None:
        """Write the map to a new file, and go on in that file."""
        with (
            self._lock,
            as_input_error(f"{path}: cannot save the map", sqlite3.Error),
            ExitStack() as on_error,
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = on_error.enter_context(closing(MapFile(path)))
            if schema.has_tables(file.db):
                raise InputError(f"{path}: holds another map")
            self._db.backup(file.db)  # one transaction, so a kill leaves a blank file
            file.remember_state()
            on_error.pop_all()
            if self._file:
                self._file.abandon()
            self._db.close()
            self._file, self._db, self.name = file, file.db, str(path)

    def keep_on_disk(self) -> None:
        """Write the map again if its file has been deleted or moved.

        If another file has taken its place, save the map beside that one, and raise an error.
        """
        with self._lock:
            try:
                self._restore_file()
            except InputError as error:
                self._failure = error
                raise

    def append(self, messages: Sequence[bytes]) -> None:
        """Add messages to the log. They are on disk when this returns."""
        with self.writing() as db:
            for position, data in enumerate(messages, start=self.position + 1):
                schema.put_row(db, MESSAGES, position, data)
        self.position += len(messages)

    def messages(
        self, after: int = 0, until: int | None = None
    ) -> Iterator[tuple[int, bytes | None]]:
        """Yield each position of the log with its message, which is None if it is damaged."""
        end = self.position if until is None else until
        for first in range(after + 1, end + 1, _PAGE_MESSAGES):
            page = range(first, min(first + _PAGE_MESSAGES, end + 1))
            with self._reading() as db:
                rows = db.execute(
                    "SELECT * FROM messages WHERE id BETWEEN ? AND ?", (page[0], page[-1])
                ).fetchall()
            sound = {row[0]: row[1] for row in rows if schema.is_sound(*row)}
            yield from ((position, sound.get(position)) for position in page)

    def put_chunk(self, data: bytes, known: Collection[int] = ()) -> int:
        """Store a chunk under its hash and return that, unless it is among the `known` ones."""
        chunk = int.from_bytes(hashlib.sha256(data).digest()[:8], "little", signed=True)
        if chunk not in known:
            with self.writing() as db:
                schema.put_row(db, CHUNKS, chunk, data)
        return chunk

    def chunk(self, chunk: int) -> bytes:
        with self._reading() as db:
            data = schema.get_row(db, CHUNKS, chunk)
        if data is None:
            raise DamageError(f"chunk {chunk}")
        return data

    def keep_only_chunks(self, chunks: Collection[int]) -> None:
        with self._reading() as db:
            stored = {chunk for (chunk,) in db.execute("SELECT id FROM chunks")}
        for chunk in stored.difference(chunks):
            with self.writing() as db:
                db.execute("DELETE FROM chunks WHERE id = ?", (chunk,))

    def put_manifest(self, kind: int, manifest: Manifest) -> None:
        data = json.dumps(manifest._asdict()).encode()
        with self.writing() as db:
            schema.put_row(db, MANIFESTS, kind, data)

    def manifest(self, kind: int) -> Manifest | None:
        """Return a snapshot's manifest, or None if there is none yet."""
        with self._reading() as db:
            data = schema.get_row(db, MANIFESTS, kind)
            if (
                data is None
                and db.execute("SELECT id FROM manifests WHERE id = ?", (kind,)).fetchone()
            ):
                raise DamageError(f"manifest {kind}")
        return Manifest(**json.loads(data)) if data else None

    def report_damage(self, what: object, cost: str) -> None:
        _log.warning("%s is damaged in %s; %s", self.name, what, cost)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Make one transaction. After one has failed or was interrupted, every later one fails."""
        with self._lock:
            if self._failure:
                raise self._failure
            self.keep_on_disk()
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
            self.keep_on_disk()  # the file may have gone during the commit

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock, as_input_error(f"{self.name}: cannot read the map", sqlite3.Error):
            yield self._db

    def _make_current(self) -> None:
        """Migrate an earlier format or mend damaged pages, and find the end of the log."""
        if schema.format_of(self._db, self.name) == 1:
            schema.migrate_from_1(self._db)
        if has_damaged_pages(self._db):
            self._mend_pages()
        for table in schema.TABLES:
            self._db.execute(f"SELECT id, bytes, checksum FROM {table} LIMIT 0")
        rows = self._db.execute("SELECT * FROM messages ORDER BY id DESC")
        self.position: int = next((row[0] for row in rows if schema.is_sound(*row)), 0)
        while self._db.execute(
            "SELECT id FROM messages WHERE id = ?", (self.position + 1,)
        ).fetchone():
            self.position += 1
        rows.close()
        for kind in (schema.INGEST, schema.MAP):
            if data := schema.get_row(self._db, MANIFESTS, kind):
                self.position = max(self.position, json.loads(data)["position"])
        if self._file:
            self._file.remember_state()

    def _mend_pages(self) -> None:
        with closing(schema.connect(_TEMPORARY)) as fresh:
            salvage(self._db, fresh)
            outcome = "every row that can be read has been kept"
            if self._file:
                backup = _unused_path(self._file.path, "damaged")
                with closing(schema.connect(str(backup))) as copy:
                    self._db.backup(copy)
                outcome += f", and the file as it was is {backup}"
            fresh.backup(self._db)
        self.report_damage("SQLite's own pages", outcome)

    def _restore_file(self) -> None:
        if not self._file:
            return
        path = self._file.path
        if self._file.was_overwritten():
            raise InputError(
                f"{path}: another program has written over this map while it was in use"
            )
        if self._file.is_at_its_path():
            return
        if holds_data(path):
            self.save_as(_unused_path(path, "rescued"))
            raise InputError(
                f"{path}: was replaced while in use. All that was acknowledged is now in "
                f"{self.name}; start again from that map"
            )
        self.save_as(path)
        _log.warning("%s was deleted or moved while in use, and has been written again", path)

    def _close(self) -> None:
        if self._file and self._file.is_at_its_path() and not self._file.was_overwritten():
            self._file.close()
        elif self._file:
            self._file.abandon()
        self._db.close()


def _unused_path(path: Path, word: str) -> Path:
    candidates = (path.with_suffix(f".{word}.{number}.db") for number in count(1))
    return next(each for each in candidates if not each.exists())
