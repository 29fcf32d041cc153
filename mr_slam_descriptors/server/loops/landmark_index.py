"""Finds earlier keyframes that may show the same place: descriptors vote, with no vocabulary."""

from collections import defaultdict

import faiss
import numpy as np

from mr_slam_descriptors.protocol.records import DESCRIPTOR_BITS, DESCRIPTOR_BYTES
from mr_slam_descriptors.server.map.session import Key, Session

# Multi-index hashing (Norouzi et al.): a code is found if some 16 bits differ in one at most.
_HASH_BITS, _HASH_FLIPS = 16, 1
_NEIGHBOURS = 12
_MAX_BITS = 0.21 * DESCRIPTOR_BITS
_MIN_VOTES = 5
RECENT_KEYFRAMES = 20  # of the robot's own: odometry already ties those better than a loop would
# A landmark stays in view for a few keyframes after the one that described it.
_AFTERGLOW = np.array([1.0, 0.8, 0.6, 0.4, 0.2])


class LandmarkIndex:
    def __init__(self) -> None:
        tables = DESCRIPTOR_BITS // _HASH_BITS
        self._codes = faiss.IndexBinaryMultiHash(DESCRIPTOR_BITS, tables, _HASH_BITS)
        self._codes.nflip = _HASH_FLIPS
        self._owners = np.zeros((0, 2), np.int64)  # per code: the keyframe that brought it
        self._entered: dict[int, set[bytes]] = defaultdict(set)  # per session: its last keyframe's

    def __len__(self) -> int:
        return self._codes.ntotal

    def add(self, session: Session, known: np.ndarray) -> None:
        """Enter the new descriptors of the session's last keyframe, but for the `known` tracks."""
        codes, start = session.keyframes[-1].tracks.codes, len(self)
        each = [code.tobytes() for code in codes]
        entered = np.array([code in self._entered[session.index] for code in each], bool)
        self._codes.add(_distinct(codes[~entered & ~known]))
        self._entered[session.index] = set(each)
        if len(self) > len(self._owners):
            self._owners = np.resize(self._owners, (2 * len(self), 2))
        self._owners[start : len(self)] = session.index, len(session.keyframes) - 1

    def candidates(self, session: Session) -> list[Key]:
        """For the session's last keyframe, the best of each session, by falling votes."""
        bits, rows = self._codes.search(_distinct(session.keyframes[-1].tracks.codes), _NEIGHBOURS)
        sessions, keyframes = self._owners[rows[(rows >= 0) & (bits <= _MAX_BITS)]].T
        recent = (sessions == session.index) & (
            keyframes >= len(session.keyframes) - RECENT_KEYFRAMES
        )
        keys, counts = np.unique((sessions << 32 | keyframes)[~recent], return_counts=True)
        votes = np.zeros(len(keys))
        for age, weight in enumerate(_AFTERGLOW):
            earlier = keys.searchsorted(keys - age)
            votes += weight * counts[earlier] * (keys[earlier] == keys - age)
        ranked = keys[np.argsort(-votes, kind="stable")[: (votes >= _MIN_VOTES).sum()]]
        firsts = np.sort(np.unique(ranked >> 32, return_index=True)[1])
        return [Key(*divmod(key, 2**32)) for key in ranked[firsts].tolist()]


def _distinct(codes: np.ndarray) -> np.ndarray:
    """Equal codes, as from a blank wall, would pile up in one bucket and slow every search."""
    return codes[np.sort(np.unique(codes.view(f"V{DESCRIPTOR_BYTES}"), return_index=True)[1])]
