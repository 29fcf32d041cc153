"""Holds a robot's keyframes under its uplink budget, by choosing which tracks to send."""

import numpy as np

from mr_slam_descriptors.protocol.records import DESCRIPTOR_BYTES
from mr_slam_descriptors.robot.uplink.triangulated_tracks import TriangulatedTracks

# Keyframes take most of a tight budget. More than enough buys little accuracy, so half of a wide
# budget is left for resends, and for catching up after an outage.
_SHARE, _ENOUGH_BYTES_PER_S = 0.92, 2000
# Unspent bytes are kept for this long. More serves a sudden turn better, but makes bursts larger.
_BURST_S = 2.0
# A keyframe with less has too few tracks to close a loop, so a tight budget makes fewer.
_MIN_KEYFRAME_BYTES, _MAX_PERIOD_S = 640, 0.9
# These sizes are estimates. The true size is charged afterwards, so their errors do not add up.
_HEADER_BYTES, _CONTINUED_BYTES, _NEW_TRACK_BYTES = 143, 2.0, 4.0 + DESCRIPTOR_BYTES
# A track's score is its number of observations after the keyframe, which shows that it will last.
# These weigh against that its earlier observations, its relative range error, and the fact that
# the server already has a descriptor for it.
_EARLIER_WEIGHT, _RANGE_ERROR_PENALTY, _DESCRIBED_PENALTY = 0.3, 20, 2


class Budget:
    """A token bucket of bytes, which time fills and keyframes drain."""

    def __init__(self, bytes_per_s: int) -> None:
        self._bytes_per_s = _SHARE * min(bytes_per_s, max(_ENOUGH_BYTES_PER_S, bytes_per_s / 2))
        self._balance = 0.0

    @property
    def min_period_s(self) -> float:
        """The shortest time between keyframes that leaves each enough bytes to be of use."""
        return min(_MIN_KEYFRAME_BYTES / self._bytes_per_s, _MAX_PERIOD_S)

    def refill(self, elapsed_s: float) -> None:
        """Add the bytes that the budget allows for the elapsed time."""
        most = _BURST_S * self._bytes_per_s
        self._balance = min(self._balance + elapsed_s * self._bytes_per_s, most)

    def charge(self, size: int) -> None:
        """Take off the size of a message in bytes. The balance may become negative."""
        self._balance -= size

    def choose(
        self, tracks: TriangulatedTracks, continued: np.ndarray, needs_descriptor: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return two masks: the tracks to send, and those of them that get a descriptor.

        Tracks that continue from the last keyframe are cheapest, so they come first. The rest of
        the balance buys descriptors in order of score, for new and for continued tracks.
        """
        scores = (
            tracks.observations_after
            + _EARLIER_WEIGHT * tracks.observations_before
            - _RANGE_ERROR_PENALTY * tracks.range_errors
            - np.where(continued, _DESCRIBED_PENALTY, 0)
        )
        old, candidates = np.flatnonzero(continued), np.flatnonzero(needs_descriptor)
        candidates = candidates[np.argsort(-scores[candidates], kind="stable")]
        old_bytes = np.full(len(old), _CONTINUED_BYTES)
        candidate_bytes = np.where(continued[candidates], DESCRIPTOR_BYTES, _NEW_TRACK_BYTES)
        affordable = _HEADER_BYTES + np.append(old_bytes, candidate_bytes).cumsum() <= self._balance

        described = np.zeros(len(tracks), bool)
        described[candidates[affordable[len(old) :]]] = True
        sent = described.copy()
        sent[old[affordable[: len(old)]]] = True
        return sent, described
