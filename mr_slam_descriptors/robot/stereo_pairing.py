"""Pairs stereo images by their content, for drivers that put one camera a frame or two behind.

Two cameras on one rig see the image change by the same amount at the same moment. So the lag
between them is the one at which the two series of changes agree best.
"""

from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from mr_slam_descriptors.sensors.measurements import Frame

_MAX_LAG = 2  # frames
_LAGS = np.arange(-_MAX_LAG, _MAX_LAG + 1)
_STRIDE_PX = 6  # the change is measured on a grid of pixels, which makes it nearly free
_LEAST_CHANGE = 4.0  # in grey levels; noise and compression change a still image nearly as much
# A longer memory resists chance agreement better, but follows a driver that slips more slowly.
_MEMORY = 0.95
# Another lag is adopted if it disagrees less than this share, over at least this many frames.
_BETTER_SHARE, _LEAST_FRAMES = 0.25, 4
# Disagreements are logarithms of ratios. Smaller ones are noise, and larger ones are exposure.
_NOISE, _MOST = 0.02, 0.5


class StereoPairing:
    def __init__(self) -> None:
        self.lag = 0  # the number of frames by which the second camera's images come late
        self._frames: deque[Frame] = deque(maxlen=_MAX_LAG + 1)
        self._held = 0  # the newest frames, which wait for their partners
        self._last_grids: list[np.ndarray] = []
        self._log_changes: deque[list[float]] = deque(maxlen=_MAX_LAG + 2)
        self._disagreements, self._compared = np.zeros(len(_LAGS)), 0

    def add(self, frame: Frame) -> list[Frame]:
        """Take the next frame, and return those whose true partners have now come."""
        self._frames.append(frame)
        self._held += 1
        self._compare(frame)
        ages = range(self._held - 1, max(self.lag, 0) - 1, -1)
        self._held -= len(ages)
        return [self._paired(age) for age in ages]

    def _paired(self, age: int) -> Frame:
        frame, partner_age = self._frames[-1 - age], age - self.lag
        if self.lag == 0:
            return frame
        known = partner_age < len(self._frames)
        second = self._frames[-1 - partner_age].images[1:] if known else ()
        return replace(frame, images=(frame.images[0], *second))

    def _compare(self, frame: Frame) -> None:
        """Add a frame's changes to the disagreement at each lag, and adopt a far better lag."""
        grids = [np.ascontiguousarray(each[::_STRIDE_PX, ::_STRIDE_PX]) for each in frame.images]
        last, self._last_grids = self._last_grids, grids
        if len(last) < 2 or len(grids) < 2:
            self._log_changes.clear()
            return
        changes = [cv2.norm(a, b, cv2.NORM_L1) / a.size for a, b in zip(last, grids, strict=True)]
        if min(changes) < _LEAST_CHANGE:
            self._log_changes.clear()
            return
        self._log_changes.append(np.log(changes).tolist())
        if len(self._log_changes) < _MAX_LAG + 2:
            return
        first, second = np.diff(self._log_changes, axis=0)[::-1].T  # the newest comes first
        differences = first[_LAGS.clip(min=0)] - second[(-_LAGS).clip(min=0)]
        self._disagreements *= _MEMORY
        self._disagreements += np.abs(differences).clip(_NOISE, _MOST) ** 2
        self._compared += 1
        best, present = self._disagreements.argmin(), self._disagreements[self.lag + _MAX_LAG]
        if self._compared >= _LEAST_FRAMES and self._disagreements[best] < _BETTER_SHARE * present:
            self.lag = int(_LAGS[best])
