"""Saves the map's arrays in the store's chunks, and loads them again.

A chunk is named for its content, so only those that have changed are written. They are written
one by one, and then the manifest takes the place of the last in one step.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.server.map.tables import REDUNDANT, GrowingTable
from mr_slam_descriptors.server.store.schema import MAP, DamageError
from mr_slam_descriptors.server.store.store import Manifest, Store

# Writing one chunk holds up an acknowledgement, and smaller chunks need more commits.
_CHUNK_BYTES = 512 * 1024


class LayoutError(Exception):
    """The snapshot's tables are not those of this release."""


class MapSnapshots:
    """The map in one store. It also keeps the redundant keyframes, which are never loaded whole."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stored: set[int] = set()  # chunks that are known to be sound
        self._redundant_chunks: list[int] = []
        self.unsaved_redundant = GrowingTable(np.zeros(0, REDUNDANT))
        self._layout: Any = None
        self._dtypes: dict[str, np.dtype] = {}

    def expect(self, state: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        """Take the layout of this release's snapshots from an empty map's state and arrays."""
        arrays = {**arrays, "redundant": self.unsaved_redundant.rows}
        self._dtypes = {name: array.dtype for name, array in arrays.items()}
        columns = {name: [array.dtype.descr, array.shape[1:]] for name, array in arrays.items()}
        # It goes through JSON, so that it equals the one in a manifest.
        self._layout = json.loads(json.dumps({"state": sorted(state), "columns": columns}))

    def load(self) -> tuple[int, Any, dict[str, np.ndarray]] | None:
        """Return what `save` was last given, if any. Raise `DamageError` or `LayoutError`."""
        if not (manifest := self._store.manifest(MAP)):
            return None
        if manifest.content.get("layout") != self._layout:
            raise LayoutError
        arrays = {}
        for name, (type_code, shape) in manifest.content["arrays"].items():
            dtype = self._dtypes[name] if np.dtype(type_code).kind == "V" else type_code
            arrays[name] = np.zeros(shape, dtype)
        _fill(arrays.values(), map(self._store.chunk, manifest.content["array_chunks"]))
        for chunk in manifest.content["redundant"]:
            self._store.chunk(chunk)
        self._stored, self._redundant_chunks = set(manifest.chunks), manifest.content["redundant"]
        return manifest.position, manifest.content["state"], arrays

    def save(self, position: int, state: Any, arrays: Mapping[str, np.ndarray]) -> None:
        """Save arrays, and a `state` that JSON can hold, as they are after a message of the log."""
        rows, step = self.unsaved_redundant.rows, _CHUNK_BYTES // REDUNDANT.itemsize
        self._redundant_chunks += [
            self._put(rows[start : start + step]) for start in range(0, len(rows), step)
        ]
        self.unsaved_redundant = GrowingTable(np.zeros(0, REDUNDANT))
        array_chunks = [self._put(each) for each in _cut(arrays.values())]
        chunks = self._redundant_chunks + array_chunks
        content = {
            "layout": self._layout,
            "state": state,
            "arrays": {name: (array.dtype.str, array.shape) for name, array in arrays.items()},
            "array_chunks": array_chunks,
            "redundant": self._redundant_chunks,
        }
        self._store.put_manifest(MAP, Manifest(position, chunks, content))
        self._stored = set(chunks)
        self._store.keep_only_chunks(self._stored)

    def redundant(self) -> Iterator[np.ndarray]:
        """Yield all the redundant keyframes, a part at a time."""
        for chunk in self._redundant_chunks:
            yield self._read_redundant(chunk)
        yield self.unsaved_redundant.rows

    def edit_redundant(self, edit: Callable[[np.ndarray], None]) -> None:
        """Let a function change the rows of the redundant keyframes in place."""
        for index, chunk in enumerate(self._redundant_chunks):
            edit(rows := self._read_redundant(chunk))
            self._redundant_chunks[index] = self._put(rows)
        edit(self.unsaved_redundant.rows)

    def _read_redundant(self, chunk: int) -> np.ndarray:
        try:
            return np.frombuffer(bytearray(self._store.chunk(chunk)), REDUNDANT)
        except DamageError as damage:
            raise InputError(
                f"{self._store.name}: was damaged in {damage} while in use; start again, and the "
                "map is built from its log"
            ) from damage

    def _put(self, array: np.ndarray) -> int:
        return self._store.put_chunk(_as_bytes(array).tobytes(), known=self._stored)


def _cut(arrays: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the arrays' bytes in chunks.

    Small arrays share a chunk, which saves commits. A large one starts a chunk, so that its
    unchanged parts give the same chunks as before.
    """
    pending = np.zeros(0, np.uint8)
    for array in arrays:
        flat = _as_bytes(np.ascontiguousarray(array))
        if len(pending) and len(pending) + len(flat) > _CHUNK_BYTES:
            yield pending
            pending = pending[:0]
        whole = len(flat) - len(flat) % _CHUNK_BYTES
        yield from flat[:whole].reshape(-1, _CHUNK_BYTES)
        pending = np.append(pending, flat[whole:])
    if len(pending):
        yield pending


def _fill(arrays: Iterable[np.ndarray], chunks: Iterator[bytes]) -> None:
    """Fill the arrays from the chunks that `_cut` made of them."""
    data = np.zeros(0, np.uint8)
    for unfilled in map(_as_bytes, arrays):
        while len(unfilled):
            if not len(data):
                data = np.frombuffer(next(chunks), np.uint8)
            count = min(len(data), len(unfilled))
            unfilled[:count] = data[:count]
            unfilled, data = unfilled[count:], data[count:]


def _as_bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)
