"""How the camera turned, by its images alone."""

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import unit
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame, Tracker
from mr_slam_descriptors.sensors.camera import Camera
from mr_slam_descriptors.sensors.measurements import Frame

_TRACKS, _MIN_TRACKS = 150, 20
_SPAN_NS, _MAX_SPAN_NS = 90_000_000, 300_000_000
_NOISE_RAD = 0.001
_HEADINGS = unit(np.random.default_rng(0).normal(size=(300, 3)))  # in which it may have moved


class ImageTurns:
    def __init__(self, camera: Camera) -> None:
        self.spans_ns: list[tuple[int, int]] = []
        self.turns_rad: list[np.ndarray] = []  # rotation vectors, in the camera
        self.bare_frames = 0
        self._tracker = Tracker((camera,), _TRACKS)
        self._last: TrackedFrame | None = None

    def add(self, frame: Frame) -> None:
        self._tracker.track(frame, np.eye(3))
        if (old := self._last) and 0 <= frame.stamp_ns - old.stamp_ns < _SPAN_NS:
            return
        self._last = view = self._tracker.observe(frame)
        self.bare_frames += len(view.ids) < _MIN_TRACKS
        if old:
            _, then, now = np.intersect1d(old.ids, view.ids, return_indices=True)
            if len(now) >= _MIN_TRACKS and 0 < view.stamp_ns - old.stamp_ns < _MAX_SPAN_NS:
                self.spans_ns.append((old.stamp_ns, view.stamp_ns))
                self.turns_rad.append(_turn(old.bearings[then, 0], view.bearings[now, 0]))


def _turn(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Moving shifts each ray within its plane with the heading. What leaves that plane is the turn.

    Given a heading this is linear (Bruss and Horn), so every heading is tried.
    """
    rough = Rotation.align_vectors(before, after)[0]
    after = rough.apply(after)
    normals = unit(np.cross(_HEADINGS[:, None], before))
    slopes, misses = np.cross(after, normals), -(normals * after).sum(axis=2, keepdims=True)
    weights = np.ones_like(misses)
    for _ in range(3):
        weighted = (weights * slopes).swapaxes(1, 2)
        turns = np.linalg.solve(weighted @ slopes + 1e-9 * np.eye(3), weighted @ misses)
        weights = 1 / (1 + ((misses - slopes @ turns) / _NOISE_RAD) ** 2)
    best = np.log(weights).sum(axis=1).argmax()
    return (Rotation.from_rotvec(turns[best, :, 0]) * rough).as_rotvec()
