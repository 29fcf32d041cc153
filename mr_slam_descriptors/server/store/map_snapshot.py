"""Saves the map's arrays in the store's chunks, and loads them again.

A chunk is named for its content, so only those that have changed are written. They are written
one by one, and then the manifest takes the place of the last in one step.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from mr_slam_descriptors.server.map.tables import REDUNDANT, GrowingTable
from mr_slam_descriptors.server.store.schema import MAP
from mr_slam_descriptors.server.store.store import Manifest, Store

# Writing one chunk holds up an acknowledgement, and smaller chunks need more commits.
_CHUNK_BYTES = 512 * 1024


class MapSnapshots:
    """The map in one store. It also keeps the redundant keyframes, which are never loaded whole."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stored: set[int] = set()  # chunks that are known to be sound
        self._redundant_chunks: list[int] = []
        self.unsaved_redundant = GrowingTable(np.zeros(0, REDUNDANT))

    def load(self) -> tuple[int, Any, dict[str, np.ndarray]] | None:
        """Return what `save` was last given, if anything. Raise `DamageError` if it is damaged."""
        if not (manifest := self._store.manifest(MAP)):
            return None
        arrays = {}
        for name, (descr, shape, chunks) in manifest.content["arrays"].items():
            arrays[name] = np.zeros(shape, descr_to_dtype(_as_tuples(descr)))
            flat = _as_bytes(arrays[name])
            for start, chunk in zip(range(0, len(flat), _CHUNK_BYTES), chunks, strict=True):
                flat[start : start + _CHUNK_BYTES] = np.frombuffer(
                    self._store.chunk(chunk), np.uint8
                )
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
        listed, chunks = {}, list(self._redundant_chunks)
        for name, array in arrays.items():
            flat = _as_bytes(np.ascontiguousarray(array))
            own = [
                self._put(flat[start : start + _CHUNK_BYTES])
                for start in range(0, len(flat), _CHUNK_BYTES)
            ]
            listed[name] = dtype_to_descr(array.dtype), array.shape, own
            chunks += own
        content = {"state": state, "arrays": listed, "redundant": self._redundant_chunks}
        self._store.put_manifest(MAP, Manifest(position, chunks, content))
        self._stored = set(chunks)
        self._store.keep_only_chunks(self._stored)

    def redundant(self) -> Iterator[np.ndarray]:
        """Yield all the redundant keyframes, a part at a time."""
        for chunk in self._redundant_chunks:
            yield np.frombuffer(self._store.chunk(chunk), REDUNDANT)
        yield self.unsaved_redundant.rows

    def edit_redundant(self, edit: Callable[[np.ndarray], None]) -> None:
        """Let a function change the rows of the redundant keyframes in place."""
        for index, chunk in enumerate(self._redundant_chunks):
            edit(rows := np.frombuffer(bytearray(self._store.chunk(chunk)), REDUNDANT))
            self._redundant_chunks[index] = self._put(rows)
        edit(self.unsaved_redundant.rows)

    def _put(self, array: np.ndarray) -> int:
        return self._store.put_chunk(_as_bytes(array).tobytes(), known=self._stored)


def _as_bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def _as_tuples(descr: Any) -> Any:
    """Restore NumPy's description of a type, whose tuples JSON has turned into lists."""
    if isinstance(descr, str):
        return descr
    return [(name, _as_tuples(kind), *map(tuple, shape)) for name, kind, *shape in descr]
