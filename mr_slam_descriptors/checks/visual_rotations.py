"""Estimates how the camera rotated between frames, from its images alone."""

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import unit
from mr_slam_descriptors.numerics.robust import cauchy_weight
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame, Tracker
from mr_slam_descriptors.sensors.camera import Camera
from mr_slam_descriptors.sensors.measurements import Frame

_MAX_TRACKS = 150  # more tracks give a better rotation, and a slower check
_MIN_TRACKS = 20  # a fit has five unknowns, and needs several times as many to reject outliers
# A longer interval lifts the rotation above the tracking noise, but resolves a time offset less
# well. Over the maximum, frames were dropped and the tracks are not trusted.
_MIN_INTERVAL_NS, _MAX_INTERVAL_NS = 90_000_000, 300_000_000
# A track is fixed to the camera if it moves less than the first, while many move over the second.
_FIXED_PX, _MOVING_PX = 0.3, 2.0
_CAUCHY_WIDTH_RAD = 0.001  # half a pixel at a focal length of 500 px
_ITERATIONS = 3  # of reweighted least squares; each costs a solve for every direction
# The candidate directions of the camera's translation. More are finer, and cost time in step.
_DIRECTIONS = unit(np.random.default_rng(0).normal(size=(300, 3)))


class VisualRotations:
    """Tracks features through a camera's frames, and collects its rotation over short intervals."""

    def __init__(self, camera: Camera) -> None:
        self.intervals_ns: list[tuple[int, int]] = []
        self.rotations_rad: list[np.ndarray] = []  # per interval: a rotation vector in the camera
        self.textureless_frames = 0
        # This is the share of the tracks that stayed put, for each interval in which others moved.
        self.fixed_shares: list[float] = []
        self._pixel_rad = camera.pixel_rad
        self._tracker = Tracker((camera,), _MAX_TRACKS)
        self._start: TrackedFrame | None = None  # of the current interval

    def add(self, frame: Frame) -> None:
        """Track a frame, and estimate the rotation if the frame ends an interval."""
        self._tracker.track(frame, np.eye(3))
        start = self._start
        if start and 0 <= frame.stamp_ns - start.stamp_ns < _MIN_INTERVAL_NS:
            return
        end = self._start = self._tracker.observe(frame)
        if len(end.ids) < _MIN_TRACKS:
            self.textureless_frames += 1
        if not start or not 0 < end.stamp_ns - start.stamp_ns < _MAX_INTERVAL_NS:
            return
        _, in_start, in_end = np.intersect1d(start.ids, end.ids, return_indices=True)
        before, after = start.bearings[in_start, 0], end.bearings[in_end, 0]
        moved_px = np.linalg.norm(after - before, axis=1) / self._pixel_rad
        if np.count_nonzero(moved_px > _MOVING_PX) >= _MIN_TRACKS:
            in_scene = moved_px > _FIXED_PX
            self.fixed_shares.append(1 - in_scene.mean())
            before, after = before[in_scene], after[in_scene]
        if len(before) >= _MIN_TRACKS:
            self.intervals_ns.append((start.stamp_ns, end.stamp_ns))
            self.rotations_rad.append(_relative_rotation(before, after))


def _relative_rotation(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return the rotation vector between two views, given (N, 3) bearings of the same points.

    Translation moves a bearing only within its epipolar plane, so what leaves that plane is due to
    rotation. For a known direction of translation, this is linear in a small rotation (Bruss and
    Horn). So every candidate direction is solved for, and the one with the least cost wins.
    """
    initial = Rotation.align_vectors(before, after)[0]
    after = initial.apply(after)
    normals = unit(np.cross(_DIRECTIONS[:, None], before))  # (directions, N, 3), of the planes
    jacobians = np.cross(after, normals)
    residuals = -(normals * after).sum(axis=2, keepdims=True)
    weights = np.ones_like(residuals)
    for _ in range(_ITERATIONS):
        weighted = (weights * jacobians).swapaxes(1, 2)
        hessians = weighted @ jacobians + 1e-9 * np.eye(3)  # damped, so that none is singular
        corrections = np.linalg.solve(hessians, weighted @ residuals)
        weights = cauchy_weight(((residuals - jacobians @ corrections) / _CAUCHY_WIDTH_RAD) ** 2)
    cauchy_costs = -np.log(weights).sum(axis=1)
    best = cauchy_costs.argmin()
    return (Rotation.from_rotvec(corrections[best, :, 0]) * initial).as_rotvec()
