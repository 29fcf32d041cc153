"""Pairs stereo images by their content, for drivers that put one camera a frame or two behind.

While the rig moves, only images of the same moment obey the epipolar geometry. So the pairs are
tested now and then, and if they fail, the neighbouring images are tried.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from mr_slam_descriptors.robot.odometry.tracker import Tracker, epipolar_errors_px
from mr_slam_descriptors.sensors.camera import Camera
from mr_slam_descriptors.sensors.measurements import Frame

_MAX_LAG = 2  # frames
# A test costs about as much as a frame. It is repeated soon while the pairs are in question.
_FRAMES_PER_TEST, _FRAMES_TO_CONFIRM = 20, 2
_CORNERS, _MAX_EPIPOLAR_PX = 50, 1.0
# Pairs pass if this many corners match. Another lag must pass, and match this many times more.
_PASSING_MATCHES, _BETTER_FACTOR = 20, 1.6


class StereoPairing:
    """Holds the last few frames, and gives each first image its true partner."""

    def __init__(self, cameras: tuple[Camera, ...]) -> None:
        self.lag = 0  # the number of frames by which the second camera's images come late
        self.held = 0  # the newest frames, which wait for their partners
        self._cameras = cameras
        self._frames: deque[Frame] = deque(maxlen=2 * _MAX_LAG + 1)
        self._frames_to_test, self._in_question = 2 * _MAX_LAG + 1, False
        self._proposal = 0, False  # the last other lag that won, and whether the image moved down

    def add(self, frame: Frame) -> list[Frame]:
        """Take the next frame, and return those whose true partners have now come.

        While another lag fits better but is not confirmed, frames have only their first image.
        """
        self._frames.append(frame)
        self.held += 1
        self._frames_to_test -= 1
        if self._frames_to_test == 0:
            self._test()
        ages = range(self.held - 1, max(self.lag, 0) - 1, -1)
        self.held -= len(ages)
        frames = [self._paired(age, self.lag) for age in ages]
        if self._in_question:
            return [replace(each, images=each.images[:1]) for each in frames]
        return frames

    def _test(self) -> None:
        """Adopt a lag that wins while the image moves both up and down.

        One of these motions may only make up for a tilt that the calibration lacks.
        """
        best = self._best_lag()
        if best != self.lag:
            downwards = self._moves_down()
            if self._proposal == (best, not downwards):
                self.lag = best
            self._proposal = best, downwards
        self._in_question = best != self.lag
        self._frames_to_test = _FRAMES_TO_CONFIRM if self._in_question else _FRAMES_PER_TEST

    def _moves_down(self) -> bool:
        tracker, views = Tracker(self._cameras[:1], _CORNERS), []
        for age in (_MAX_LAG, _MAX_LAG - 1):
            tracker.track(self._frames[-1 - age], np.eye(3))
            views.append(tracker.observe(self._frames[-1 - age]))
        _, before, after = np.intersect1d(views[0].ids, views[1].ids, return_indices=True)
        falls = views[1].bearings[after, 0, 1] - views[0].bearings[before, 0, 1]
        return bool(np.sign(falls).sum() > 0)

    def _paired(self, age: int, lag: int) -> Frame:
        """Return a recent frame with the second image that this lag gives it."""
        frame, partner = self._frames[-1 - age], self._frames[-1 - age + lag]
        return replace(frame, images=(frame.images[0], *partner.images[1:]))

    def _best_lag(self) -> int:
        """Return the present lag, unless another clearly fits the middle frame better."""
        present = self._matches(self.lag)
        if present * _BETTER_FACTOR > _CORNERS or len(self._paired(_MAX_LAG, self.lag).images) < 2:
            return self.lag
        matches, lag = max((self._matches(lag), lag) for lag in range(-_MAX_LAG, _MAX_LAG + 1))
        return lag if matches >= max(_PASSING_MATCHES, _BETTER_FACTOR * present) else self.lag

    def _matches(self, lag: int) -> int:
        frame, tracker = self._paired(_MAX_LAG, lag), Tracker(self._cameras, _CORNERS)
        tracker.track(frame, np.eye(3))
        errors_px = epipolar_errors_px(self._cameras, tracker.observe(frame).bearings)
        return int(np.count_nonzero(errors_px < _MAX_EPIPOLAR_PX))
