"""Finds the first state, at rest or in flight, from a few seconds of views.

In flight, the IMU's samples fix the whole path up to its initial tilt, velocity and gyroscope
bias. Gauss-Newton finds those eight numbers from the tracks. It starts with every landmark held
at one depth, where the problem has a single minimum, and releases them by degrees.
"""

from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import pose, unit
from mr_slam_descriptors.robot.odometry import inertial
from mr_slam_descriptors.robot.odometry.filter import Filter
from mr_slam_descriptors.robot.odometry.inertial import ImuState
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.tracker import View
from mr_slam_descriptors.robot.odometry.update import update
from mr_slam_descriptors.robot.odometry.window import FREE_DEPTH, LENGTH, Window
from mr_slam_descriptors.sensors.rig import Rig

MAX_SPAN_NS = 3_000_000_000
_MIN_SPAN_NS = {1: 1_000_000_000, 2: 400_000_000}  # by the number of cameras
_RETRY_NS = 280_000_000
_MIN_TRACKS = 20
_MAX_SCALE_ERROR = 0.1
_PULLS = (1.0, 1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, *[FREE_DEPTH] * 4)

# Deviations, in the order of the IMU's error. Yaw and position are zero by definition.
_IN_FLIGHT = np.array([0.2, 0.2, 0, 0, 0, 0, 3, 3, 3, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1])
_AT_REST = np.array([0.02, 0.02, 0, 0, 0, 0, 0.02, 0.02, 0.02, 0.01, 0.01, 0.01, 0.1, 0.1, 0.1])
_SOUGHT = np.array([0, 1, 6, 7, 8, 9, 10, 11])


class Initialiser:
    def __init__(self, rig: Rig, imu: SampleBuffer) -> None:
        self._rig, self._imu = rig, imu
        self._views: list[View] = []
        self._next_try_ns = 0

    @property
    def sees_corners(self) -> bool:
        return bool(self._views)

    def add_view(self, view: View, still_since_ns: int | None) -> Filter | None:
        """A filter that has reached `view`, once the views so far determine one."""
        oldest_ns = view.stamp_ns - MAX_SPAN_NS
        self._views = [v for v in self._views if v.stamp_ns >= oldest_ns] + [view]
        if len(view.ids) < _MIN_TRACKS:
            self._views = []
            return None
        if still_since_ns is not None:
            return self._start_at_rest([v for v in self._views if v.stamp_ns >= still_since_ns])
        span_ns = view.stamp_ns - self._views[0].stamp_ns
        if span_ns < _MIN_SPAN_NS[len(self._rig.cameras)] or view.stamp_ns < self._next_try_ns:
            return None
        self._next_try_ns = view.stamp_ns + _RETRY_NS
        chosen = np.linspace(0, len(self._views) - 1, min(len(self._views), LENGTH))
        return self._start_in_flight([self._views[round(index)] for index in chosen])

    def _start_at_rest(self, views: list[View]) -> Filter:
        samples = self._imu.between(views[0].stamp_ns, views[-1].stamp_ns)
        bias = np.concatenate([samples[:, 1:4].mean(axis=0), np.zeros(3)])
        state = _levelled(views[0].stamp_ns, samples[:, 4:].mean(axis=0), bias)
        started = self._replay(state, _AT_REST, views[-LENGTH:])
        update(started, views[0].stamp_ns, everything=True)
        return started

    def _start_in_flight(self, views: list[View]) -> Filter | None:
        legs = [self._imu.between(a.stamp_ns, b.stamp_ns) for a, b in pairwise(views)]
        state = _levelled(views[0].stamp_ns, legs[0][:, 4:].mean(axis=0), np.zeros(6))
        window = Window(self._rig.cameras)
        for view in views:
            window.append(view, state.T_odom_imu)
        bearings = window.bearings[window.seen.sum(axis=1) >= 3]
        if len(bearings) < _MIN_TRACKS:
            return None
        for pull in _PULLS:
            state = self._improve(state, legs, window, bearings, pull)

        started = self._replay(state, _IN_FLIGHT, views)
        update(started, None, everything=True)
        fit = started.window.triangulate(bearings)
        sound = (fit.errors_rad < window.noise_rad) & (fit.points[:, 2] > 0)
        return started if sound.mean() > 0.7 and _scale_error(started) < _MAX_SCALE_ERROR else None

    def _improve(
        self,
        state: ImuState,
        legs: list[np.ndarray],
        window: Window,
        bearings: np.ndarray,
        pull: float,
    ) -> ImuState:
        """One Gauss-Newton step on the first state, with the landmarks eliminated."""
        reached, transitions = [state], [np.eye(inertial.SIZE)]
        for samples, view in zip(legs, window.views[1:], strict=True):
            end, transition, _ = inertial.propagate(
                reached[-1], samples, view.stamp_ns, self._rig.imu_noise
            )
            reached.append(end)
            transitions.append(transition @ transitions[-1])
        window.T_odom_imu = np.array([each.T_odom_imu for each in reached])
        poses_by_state = np.array(transitions)[:, :6, _SOUGHT].reshape(-1, len(_SOUGHT))

        fit = window.triangulate(bearings, pull=pull)
        fit = fit.subset(np.isfinite(fit.errors_rad + fit.deviations))
        scale = max(np.median(fit.errors_rad), window.noise_rad / 2)
        equations, _, _ = window.normal_equations(
            fit, 1 / (1 + (fit.errors_rad / scale) ** 2), 0, pull
        )
        of_poses = poses_by_state.T @ equations[window.lenses.size : -1, window.lenses.size :]
        system = of_poses[:, :-1] @ poses_by_state + np.diag(_IN_FLIGHT[_SOUGHT] ** -2)
        error = np.zeros(inertial.SIZE)
        error[_SOUGHT] = np.linalg.solve(system, of_poses[:, -1])
        return state.corrected(error)

    def _replay(self, state: ImuState, deviations: np.ndarray, views: list[View]) -> Filter:
        started = Filter(self._rig, state, np.diag(deviations**2))
        for view in views:
            started.predict(self._imu, view.stamp_ns)
            started.add_view(view)
        return started


def _levelled(stamp_ns: int, up_imu: np.ndarray, bias: np.ndarray) -> ImuState:
    x, y, z = up_imu
    axis = np.array([y, -x, 0]) if x or y else np.array([1.0, 0, 0])
    R_odom_imu = Rotation.from_rotvec(unit(axis) * np.arctan2(np.hypot(x, y), z)).as_matrix()
    return ImuState(stamp_ns, pose(R_odom_imu, np.zeros(3)), np.zeros(3), bias)


def _scale_error(started: Filter) -> float:
    """The deviation of the path's size, as a share of it. The path starts at the origin."""
    positions = started.window.T_odom_imu[:, :3, 3]
    slope = np.hstack([np.zeros_like(positions), positions]).ravel() / np.square(positions).sum()
    return float(np.sqrt(slope @ started.covariance[started.pose_rows, started.pose_rows] @ slope))
