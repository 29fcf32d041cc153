"""Holds a robot's keyframes under its uplink budget, by choosing which tracks to send."""

import numpy as np

from mr_slam_descriptors.protocol.records import DESCRIPTOR_BYTES
from mr_slam_descriptors.robot.uplink.triangulated_tracks import TriangulatedTracks

# Keyframes take most of a tight budget. More than enough buys little accuracy, so half of a wide
# budget is left for resends, and for catching up after an outage.
_SHARE, _ENOUGH_BYTES_PER_S = 0.92, 2000
_MAX_SAVINGS_S = 2.0
# A keyframe with less has too few tracks to close a loop, so a tight budget makes fewer.
_LEAST_KEYFRAME_BYTES, _LONGEST_PERIOD_S = 640, 0.9
# Estimates. The true size is charged afterwards, so their errors do not add up.
_HEAD_BYTES, _FOLLOWED_BYTES, _BORN_BYTES = 143, 2.0, 4.0 + DESCRIPTOR_BYTES


class Budget:
    def __init__(self, bytes_per_s: int) -> None:
        self._bytes_per_s = _SHARE * min(bytes_per_s, max(_ENOUGH_BYTES_PER_S, bytes_per_s / 2))
        self._balance = 0.0

    @property
    def least_period_s(self) -> float:
        return min(_LEAST_KEYFRAME_BYTES / self._bytes_per_s, _LONGEST_PERIOD_S)

    def earn(self, elapsed_s: float) -> None:
        most = _MAX_SAVINGS_S * self._bytes_per_s
        self._balance = min(self._balance + elapsed_s * self._bytes_per_s, most)

    def charge(self, size: int) -> None:
        self._balance -= size

    def choose(
        self, found: TriangulatedTracks, followed: np.ndarray, resized: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which tracks to send, and which to describe.

        Following a track is cheapest, so it comes first. New tracks are next, and of those the
        ones that will last. A fresh descriptor for a followed track competes with them.
        """
        old, new = np.flatnonzero(followed), np.flatnonzero(resized)
        worth = (
            found.views_after + 0.3 * found.views_before - 20 * found.range_errors - 2 * followed
        )
        new = new[np.argsort(-worth[new], kind="stable")]
        prices = np.where(followed[new], DESCRIPTOR_BYTES, _BORN_BYTES)
        costs = _HEAD_BYTES + np.append(np.full(len(old), _FOLLOWED_BYTES), prices).cumsum()
        affordable = costs <= self._balance
        described = np.isin(np.arange(len(found)), new[affordable[len(old) :]])
        return described | np.isin(np.arange(len(found)), old[affordable[: len(old)]]), described
