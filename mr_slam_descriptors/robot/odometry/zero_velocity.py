"""Detects from the images that the robot is stationary, for the zero-velocity update."""

import numpy as np

from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame

# A longer span tells slow motion from rest better, but delays a start at rest. This is just under
# 0.6 s, so that jitter in the stamps does not add a frame.
_SPAN_NS = 580_000_000
# A larger bound tolerates more vibration and noise, but takes more slow motion for rest.
_MAX_MOTION_PX = 0.5
# With fewer tracks, a single object that moves with the robot could decide.
_MIN_TRACKS = 10
# The other tracks may be on people or things that pass by.
_MIN_STATIONARY_SHARE = 0.6


class ZeroVelocityDetector:
    """Compares each frame's tracks with those of a frame about 0.6 s earlier."""

    def __init__(self, pixel_rad: float) -> None:
        self._max_motion_rad = _MAX_MOTION_PX * pixel_rad
        self._frames: list[TrackedFrame] = []

    def stationary_since_ns(self, frame: TrackedFrame) -> int | None:
        """Add a frame, and return the earlier frame's stamp if most tracks have not moved since."""
        self._frames.append(frame)
        while len(self._frames) > 1 and frame.stamp_ns - self._frames[1].stamp_ns >= _SPAN_NS:
            del self._frames[0]
        old = self._frames[0]
        _, then, now = np.intersect1d(old.ids, frame.ids, assume_unique=True, return_indices=True)
        if frame.stamp_ns - old.stamp_ns < _SPAN_NS or len(now) < _MIN_TRACKS:
            return None
        motion_rad = np.linalg.norm(frame.bearings[now, 0] - old.bearings[then, 0], axis=1)
        stationary_share = np.mean(motion_rad < self._max_motion_rad)
        return old.stamp_ns if stationary_share > _MIN_STATIONARY_SHARE else None
