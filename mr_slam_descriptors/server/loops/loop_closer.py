"""Looks for loops at each new keyframe, and counts how far its candidates get."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from mr_slam_descriptors.server.loops.constraints import Loops
from mr_slam_descriptors.server.loops.landmark_index import LandmarkIndex
from mr_slam_descriptors.server.loops.place_index import PlaceIndex
from mr_slam_descriptors.server.loops.verification import (
    LOOSE,
    STRICT,
    Overlap,
    Tolerance,
    match,
    verify,
)
from mr_slam_descriptors.server.map.landmarks import track_numbers
from mr_slam_descriptors.server.map.session import Key, Session

_CANDIDATES_PER_KIND = 2  # in the session's own map, and in others
_REPEAT_SHARE = 0.4  # of a keyframe's tracks: if its map has more, it only repeats the map
_REST_KEYFRAMES = 2  # that follow a repeat, and are taken for repeats unseen


class LoopCloser:
    def __init__(self) -> None:
        self.index = LandmarkIndex()
        self._places = PlaceIndex()
        self.matches: list[np.ndarray] = []  # per loop: pairs (N, 2) of track numbers
        self.counts: dict[tuple[int, int], Counter[str]] = defaultdict(Counter)  # by two sessions
        self._loops = [Loops.none()]
        self._resting: Counter[int] = Counter()  # by session

    @property
    def loops(self) -> Loops:
        self._loops = [Loops.joined(self._loops)]
        return self._loops[0]

    def close(
        self, session: Session, sessions: Sequence[Session], map_id: Callable[[Session], int]
    ) -> None:
        """At the session's last keyframe. What its map has already stays out of the index."""
        if self._resting[session.index]:
            self._resting[session.index] -= 1
            return
        here, keyframe = Key(session.index, len(session.keyframes) - 1), session.keyframes[-1]
        ids, known = keyframe.tracks.ids, np.zeros(len(keyframe.tracks.ids), bool)
        searches = [(self.index.candidates(session), STRICT)]
        searches += [(self._places.candidates(here, keyframe.place_code), LOOSE)]
        closed = set()  # sessions
        for candidates, tolerance in searches:
            tried = Counter[bool]()
            for candidate in (each for each in candidates if each.session not in closed):
                at_home = map_id(sessions[candidate.session]) == map_id(session)
                tried[at_home] += 1
                if tried[at_home] > _CANDIDATES_PER_KIND:
                    continue
                if overlap := self._try(candidate, here, sessions, tolerance):
                    closed.add(candidate.session)
                    known |= at_home & np.isin(ids, overlap.track_ids[:, int(here > candidate)])
        if known.sum() > _REPEAT_SHARE * len(ids):
            self._resting[session.index] = _REST_KEYFRAMES
        else:
            self.index.add(session, known)
            self._places.add(here, keyframe.place_code)

    def _try(
        self, a: Key, b: Key, sessions: Sequence[Session], tolerance: Tolerance
    ) -> Overlap | None:
        a, b = sorted([a, b])
        one, other = (sessions[key.session].keyframes[key.keyframe] for key in (a, b))
        counts = self.counts[a.session, b.session]
        counts["candidates"] += 1
        if (proposal := match(one, other, tolerance)) is None:
            return None
        counts["matched"] += 1
        if overlap := verify(one, other, proposal):
            counts["verified"] += 1
            self._loops.append(Loops.one(a, b, overlap))
            self.matches.append(track_numbers(np.array([a.session, b.session]), overlap.track_ids))
        return overlap
