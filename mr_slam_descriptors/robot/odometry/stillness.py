"""Tells from the images when the robot is standing still."""

import numpy as np

from mr_slam_descriptors.robot.odometry.tracker import View

_SPAN_NS = 580_000_000
_MAX_MOTION_PX = 0.5
_MIN_TRACKS = 10


class StillnessDetector:
    def __init__(self, pixel_rad: float) -> None:
        self._max_motion_rad = _MAX_MOTION_PX * pixel_rad
        self._views: list[View] = []

    def still_since_ns(self, view: View) -> int | None:
        """The stamp of a recent view, if most tracks have not moved between that and this."""
        self._views.append(view)
        while len(self._views) > 1 and view.stamp_ns - self._views[1].stamp_ns >= _SPAN_NS:
            del self._views[0]
        old = self._views[0]
        _, then, now = np.intersect1d(old.ids, view.ids, assume_unique=True, return_indices=True)
        if view.stamp_ns - old.stamp_ns < _SPAN_NS or len(now) < _MIN_TRACKS:
            return None
        motion_rad = np.linalg.norm(view.bearings[now, 0] - old.bearings[then, 0], axis=1)
        return old.stamp_ns if np.mean(motion_rad < self._max_motion_rad) > 0.6 else None
