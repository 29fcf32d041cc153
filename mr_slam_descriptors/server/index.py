"""Finds earlier keyframes that may show the same place: descriptors vote, with no vocabulary."""

from typing import NamedTuple

import faiss
import numpy as np

from mr_slam_descriptors.protocol.records import DESCRIPTOR_BITS
from mr_slam_descriptors.server.session import Session

_NEIGHBOURS = 12
_MAX_BITS = 0.21 * DESCRIPTOR_BITS
_MIN_VOTES = 6
_MAX_CANDIDATES = 3
_RECENT_KEYFRAMES = 20  # of the robot's own: odometry already ties those better than a loop would


class Key(NamedTuple):
    """Names a keyframe."""

    session: int
    place: int


class LandmarkIndex:
    def __init__(self) -> None:
        self._codes = faiss.IndexBinaryFlat(DESCRIPTOR_BITS)
        self._owners = np.zeros((0, 2), np.int32)  # per code: the keyframe that brought it

    def add(self, session: Session) -> None:
        """Enter the new descriptors of the session's last keyframe."""
        place, start = session.places[-1], self._codes.ntotal
        self._codes.add(place.codes[place.fresh])
        if self._codes.ntotal > len(self._owners):
            self._owners = np.resize(self._owners, (2 * self._codes.ntotal, 2))
        self._owners[start : self._codes.ntotal] = session.index, len(session.places) - 1

    def candidates(self, session: Session) -> list[Key]:
        """For the session's last keyframe, the best of each of the few best sessions."""
        bits, rows = self._codes.search(session.places[-1].codes, _NEIGHBOURS)
        sessions, places = self._owners[rows[(rows >= 0) & (bits <= _MAX_BITS)]].T
        recent = (sessions == session.index) & (places >= len(session.places) - _RECENT_KEYFRAMES)
        ranked = []
        for other in np.unique(sessions[~recent]).tolist():
            counts = np.bincount(places[~recent & (sessions == other)])
            # A landmark stays in view for a few keyframes after the one that described it.
            votes = np.convolve(counts, [1.0, 0.8, 0.6, 0.4, 0.2])[: len(counts)]
            ranked.append((votes.max(), Key(other, int(votes.argmax()))))
        ranked.sort(reverse=True)
        return [key for votes, key in ranked[:_MAX_CANDIDATES] if votes >= _MIN_VOTES]
