"""Finds earlier keyframes whose whole image looks alike, by the codes of a place model."""

from collections import defaultdict

import faiss
import numpy as np

from mr_slam_descriptors.protocol.records import PLACE_BITS, PLACE_SPACE_BYTES
from mr_slam_descriptors.server.loops.landmark_index import RECENT_KEYFRAMES
from mr_slam_descriptors.server.map.session import Key

_NEIGHBOURS = 40


class PlaceIndex:
    """Codes of different models are kept apart."""

    def __init__(self) -> None:
        self._codes: dict[bytes, faiss.IndexBinaryFlat] = defaultdict(
            lambda: faiss.IndexBinaryFlat(PLACE_BITS)
        )
        self._owners: dict[bytes, list[Key]] = defaultdict(list)
        self._latest: dict[int, list[Key]] = defaultdict(list)  # candidates, by session

    def add(self, key: Key, code: bytes) -> None:
        if code:
            space, bits = _split(code)
            self._codes[space].add(bits)
            self._owners[space].append(key)

    def candidates(self, here: Key, code: bytes) -> list[Key]:
        """The nearest of each session, nearest first. They stand until the next code."""
        if code:
            self._latest[here.session] = self._search(here, code)
        return self._latest[here.session]

    def _search(self, here: Key, code: bytes) -> list[Key]:
        space, bits = _split(code)
        best: dict[int, Key] = {}
        for row in self._codes[space].search(bits, _NEIGHBOURS)[1][0].tolist():
            if row >= 0:
                key = self._owners[space][row]
                if key.session != here.session or key.keyframe < here.keyframe - RECENT_KEYFRAMES:
                    best.setdefault(key.session, key)
        return list(best.values())


def _split(code: bytes) -> tuple[bytes, np.ndarray]:
    return code[:PLACE_SPACE_BYTES], np.frombuffer(code[PLACE_SPACE_BYTES:], np.uint8)[None]
