"""Counts how far the loop candidates between each two sessions get."""

from collections import defaultdict
from enum import IntEnum

import numpy as np

from mr_slam_descriptors.server.map.atlas import Atlas


class Stage(IntEnum):
    CANDIDATES = 0  # descriptors voted for a map keyframe, or the predicted pose is near it
    MATCHED = 1  # several matches roughly agree on a pose
    VERIFIED = 2  # many landmarks fit that pose closely
    ACCEPTED = 3  # it is part of the map
    WITHDRAWN = 4  # the evidence confirmed it, but the rest of the map contradicts it


class LoopCounts:
    """Holds a count for each `Stage`, by pair of sessions."""

    def __init__(self, atlas: Atlas, saved: np.ndarray | None = None) -> None:
        self._atlas = atlas
        self.by_sessions: dict[tuple[int, int], list[int]] = defaultdict(lambda: [0] * len(Stage))
        for a, b, *counts in [] if saved is None else saved.tolist():
            self.by_sessions[a, b] = counts

    @property
    def accepted(self) -> int:
        return sum(counts[Stage.ACCEPTED] for counts in list(self.by_sessions.values()))

    def add(self, session: int, keyframe: int, *stages: Stage) -> None:
        """Count a candidate between a session and a map keyframe."""
        other = int(self._atlas.keyframes["session"][keyframe])
        for stage in stages:
            self.by_sessions[min(session, other), max(session, other)][stage] += 1

    def withdraw(self, side: np.ndarray) -> None:
        """Withdraw the loops between the sessions of a mask and all others."""
        for (a, b), counts in self.by_sessions.items():
            if side[a] != side[b]:
                counts[Stage.WITHDRAWN] += counts[Stage.ACCEPTED]
                counts[Stage.ACCEPTED] = 0

    def array(self) -> np.ndarray:
        """Return the counts for a snapshot. A row has the two sessions, and then their counts."""
        rows = [[*pair, *counts] for pair, counts in self.by_sessions.items()]
        return np.array(rows, np.int64).reshape(-1, 2 + len(Stage))
