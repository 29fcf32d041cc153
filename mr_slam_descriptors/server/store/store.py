"""The saved map, as docs/store-format.md specifies it.

It holds the log of messages, and snapshots of what has been built from the log up to some position.
A snapshot is a manifest and the chunks that it lists. Two threads may share a store, of which only
one appends to the log.
"""

import hashlib
import json
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from mr_slam_descriptors.server.store import schema
from mr_slam_descriptors.server.store.database import Database
from mr_slam_descriptors.server.store.schema import CHUNKS, MANIFESTS, MESSAGES, DamageError

_PAGE_MESSAGES = 200  # are read at a time, so that the other thread does not wait long

_log = logging.getLogger("mr_slam.server")


class Manifest(NamedTuple):
    position: int  # the last message that the snapshot includes
    chunks: list[int]
    content: Any


class Store:
    def __init__(self, path: Path | None = None, *, copy: bool = False) -> None:
        """Open or create a map, and keep other programs out. Without a path it is in memory."""
        self._database = Database(Path(path) if path else None, copy)
        with ExitStack() as on_error:
            on_error.callback(self._database.close)
            self.position = self._find_end_of_log()  # of the last message; the first has 1
            on_error.pop_all()

    @classmethod
    def copy_of(cls, path: Path) -> Self:
        """Open a temporary copy of a saved map. Errors name that file until `save_as` is called."""
        return cls(path, copy=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    @property
    def name(self) -> str:
        return self._database.name

    def save_as(self, path: Path) -> None:
        """Write the map to a new file, and go on in that file."""
        self._database.save_as(path)

    def keep_on_disk(self) -> None:
        """Write the map again if its file has been deleted or moved.

        If another file has taken its place, save the map beside that one, and raise an error.
        """
        self._database.keep_on_disk()

    def append(self, messages: Sequence[bytes]) -> None:
        """Add messages to the log. They are on disk when this returns."""
        with self._database.writing() as db:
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
            with self._database.reading() as db:
                rows = db.execute(
                    "SELECT * FROM messages WHERE id BETWEEN ? AND ?", (page[0], page[-1])
                ).fetchall()
            sound = {row[0]: row[1] for row in rows if schema.is_sound(*row)}
            yield from ((position, sound.get(position)) for position in page)

    def put_chunk(self, data: bytes, known: Collection[int] = ()) -> int:
        """Store a chunk under its hash and return that, unless it is among the `known` ones."""
        chunk = int.from_bytes(hashlib.sha256(data).digest()[:8], "little", signed=True)
        if chunk not in known:
            with self._database.writing() as db:
                schema.put_row(db, CHUNKS, chunk, data)
        return chunk

    def chunk(self, chunk: int) -> bytes:
        """Return a chunk's bytes. Raise `DamageError` if it is damaged or missing."""
        with self._database.reading() as db:
            data = schema.get_row(db, CHUNKS, chunk)
        if data is None:
            raise DamageError(CHUNKS, chunk)
        return data

    def keep_only_chunks(self, chunks: Collection[int]) -> None:
        with self._database.reading() as db:
            stored = {chunk for (chunk,) in db.execute("SELECT id FROM chunks")}
        for chunk in stored.difference(chunks):
            with self._database.writing() as db:
                db.execute("DELETE FROM chunks WHERE id = ?", (chunk,))

    def put_manifest(self, kind: int, manifest: Manifest) -> None:
        data = json.dumps(manifest._asdict()).encode()
        with self._database.writing() as db:
            schema.put_row(db, MANIFESTS, kind, data)

    def manifest(self, kind: int) -> Manifest | None:
        """Return a manifest, or None if there is none yet. Raise `DamageError` if it is bad."""
        with self._database.reading() as db:
            data = schema.get_row(db, MANIFESTS, kind)
        return Manifest(**json.loads(data)) if data else None

    def report_damage(self, what: object, cost: str) -> None:
        _log.warning("%s is damaged in %s; %s", self.name, what, cost)

    def _find_end_of_log(self) -> int:
        """Return the position of the last message that was stored, though it may now be damaged."""
        position = 0
        with (
            self._database.reading() as db,
            closing(db.execute("SELECT * FROM messages ORDER BY id DESC")) as rows,
        ):
            damaged = []  # the ids of the last rows, which may themselves be wrong
            for row in rows:
                if schema.is_sound(*row):
                    position = row[0]
                    break
                damaged.append(row[0])
        position += len(damaged)
        for kind in schema.MANIFEST_KINDS:
            with suppress(DamageError):
                if manifest := self.manifest(kind):
                    position = max(position, manifest.position)
        if damaged and damaged[0] > position:
            with self._database.writing() as db:  # or each later start would count it again
                db.execute("REPLACE INTO messages VALUES (?, x'', -1)", (position,))
                db.execute("DELETE FROM messages WHERE id > ?", (position,))
        return position
