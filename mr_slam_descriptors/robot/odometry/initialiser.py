"""Static and dynamic initialisation of the filter, from a few seconds of frames.

In motion, the IMU's samples fix the whole path up to its initial tilt, velocity and gyroscope
bias. Gauss-Newton finds those eight numbers from the tracks. It starts with every landmark held
at one depth, where the problem has a single minimum, and weakens that prior step by step.
"""

from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import pose, unit
from mr_slam_descriptors.numerics.robust import cauchy_weight
from mr_slam_descriptors.robot.odometry import inertial
from mr_slam_descriptors.robot.odometry.filter import Filter
from mr_slam_descriptors.robot.odometry.inertial import ImuState
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame
from mr_slam_descriptors.robot.odometry.update import update
from mr_slam_descriptors.robot.odometry.window import MAX_CLONES, WEAK_DEPTH_PRIOR, Window
from mr_slam_descriptors.sensors.rig import ImuNoise, Rig

# A longer span shows the scale better, but the accelerometer's unknown bias distorts it more.
MAX_SPAN_NS = 3_000_000_000
# These are by the number of cameras. Stereo gives the scale at once, so it needs less motion.
_MIN_SPAN_NS = {1: 1_000_000_000, 2: 400_000_000}
# More frequent attempts start sooner, but each costs a dozen Gauss-Newton steps.
_RETRY_NS = 280_000_000
# Fewer tracks would allow a start in barer scenes, but let a few outliers decide it.
_MIN_TRACKS = 20
# Two observations of a track leave too little to reveal that it is an outlier.
_MIN_OBSERVATIONS = 3
# A start needs this share of tracks to fit, and the scale's relative standard deviation to be
# below this. Stricter bounds give fewer bad starts and longer waits.
_MIN_INLIER_SHARE = 0.7
_MAX_SCALE_SIGMA = 0.1
# The weight of the depth prior at each Gauss-Newton step. A faster decline saves steps, but risks
# a wrong minimum.
_DEPTH_PRIORS = (1.0, 1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6) + (WEAK_DEPTH_PRIOR,) * 4

# These are the first state's standard deviations, in the order of the IMU's error. Yaw and position
# are zero by definition. In motion they are loose, as the same tracks then update the filter.
_DYNAMIC_SIGMAS = np.array([0.2, 0.2, 0, 0, 0, 0, 3, 3, 3, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1])
_STATIC_SIGMAS = np.array(
    [0.02, 0.02, 0, 0, 0, 0, 0.02, 0.02, 0.02, 0.01, 0.01, 0.01, 0.1, 0.1, 0.1]
)
_UNKNOWNS = np.array([0, 1, 6, 7, 8, 9, 10, 11])  # tilt, velocity and gyroscope bias


class Initialiser:
    """Collects frames until they determine the first state, and then builds a filter."""

    def __init__(self, rig: Rig, imu: SampleBuffer) -> None:
        self._rig, self._imu = rig, imu
        self._frames: list[TrackedFrame] = []
        self._next_try_ns = 0

    @property
    def sees_corners(self) -> bool:
        """Whether the last frame had enough tracks."""
        return bool(self._frames)

    def add_frame(self, frame: TrackedFrame, stationary_since_ns: int | None) -> Filter | None:
        """Add a frame, and return a filter that has reached it if one can now be initialised."""
        oldest_ns = frame.stamp_ns - MAX_SPAN_NS
        self._frames = [each for each in self._frames if each.stamp_ns >= oldest_ns] + [frame]
        if len(frame.ids) < _MIN_TRACKS:
            self._frames = []
            return None
        if stationary_since_ns is not None:
            return self._initialise_static(
                [each for each in self._frames if each.stamp_ns >= stationary_since_ns]
            )
        span_ns = frame.stamp_ns - self._frames[0].stamp_ns
        if span_ns < _MIN_SPAN_NS[len(self._rig.cameras)] or frame.stamp_ns < self._next_try_ns:
            return None
        self._next_try_ns = frame.stamp_ns + _RETRY_NS
        chosen = np.linspace(0, len(self._frames) - 1, min(len(self._frames), MAX_CLONES))
        return self._initialise_dynamic([self._frames[round(index)] for index in chosen])

    def _initialise_static(self, frames: list[TrackedFrame]) -> Filter:
        """Take gravity and the gyroscope's bias from the mean of the samples at rest."""
        samples = self._imu.between(frames[0].stamp_ns, frames[-1].stamp_ns)
        bias = np.concatenate([samples[:, 1:4].mean(axis=0), np.zeros(3)])
        state = _gravity_aligned_state(frames[0].stamp_ns, samples[:, 4:].mean(axis=0), bias)
        filter_ = self._build_filter(state, _STATIC_SIGMAS, frames[-MAX_CLONES:])
        update(filter_, frames[0].stamp_ns, use_all_tracks=True)
        return filter_

    def _initialise_dynamic(self, frames: list[TrackedFrame]) -> Filter | None:
        """Solve for the first state in motion. Return None if the solution is not good enough."""
        intervals = [self._imu.between(a.stamp_ns, b.stamp_ns) for a, b in pairwise(frames)]
        state = _gravity_aligned_state(
            frames[0].stamp_ns, intervals[0][:, 4:].mean(axis=0), np.zeros(6)
        )
        window = Window(self._rig.cameras)
        for frame in frames:
            window.append(frame, state.T_odom_imu)
        bearings = window.bearings[window.observed.sum(axis=1) >= _MIN_OBSERVATIONS]
        if len(bearings) < _MIN_TRACKS:
            return None
        for depth_prior in _DEPTH_PRIORS:
            state = self._gauss_newton_step(state, intervals, window, bearings, depth_prior)

        filter_ = self._build_filter(state, _DYNAMIC_SIGMAS, frames)
        update(filter_, None, use_all_tracks=True)
        fit = filter_.window.triangulate(bearings)
        inliers = (fit.residuals_rad < window.noise_rad) & (fit.points[:, 2] > 0)
        if inliers.mean() > _MIN_INLIER_SHARE and _scale_sigma(filter_) < _MAX_SCALE_SIGMA:
            return filter_
        return None

    def _gauss_newton_step(
        self,
        state: ImuState,
        intervals: list[np.ndarray],
        window: Window,
        bearings: np.ndarray,
        depth_prior: float,
    ) -> ImuState:
        """Return the first state after one Gauss-Newton step, with the landmarks eliminated."""
        stamps_ns = [clone.stamp_ns for clone in window.clones[1:]]
        window.T_odom_imu, jacobian = propagate_path(
            state, intervals, stamps_ns, self._rig.imu_noise
        )
        poses_by_state = jacobian[:, :, _UNKNOWNS].reshape(-1, len(_UNKNOWNS))

        fit = window.triangulate(bearings, depth_prior=depth_prior)
        fit = fit.subset(np.isfinite(fit.residuals_rad + fit.inverse_depth_sigmas))
        width_rad = max(np.median(fit.residuals_rad), window.noise_rad / 2)
        weights = cauchy_weight((fit.residuals_rad / width_rad) ** 2)
        equations, _, _ = window.normal_equations(fit, weights, depth_prior=depth_prior)
        first_pose = window.calibration.size
        projected = poses_by_state.T @ equations[first_pose:-1, first_pose:]
        system = projected[:, :-1] @ poses_by_state + np.diag(_DYNAMIC_SIGMAS[_UNKNOWNS] ** -2)
        error = np.zeros(inertial.SIZE)
        error[_UNKNOWNS] = np.linalg.solve(system, projected[:, -1])
        return state.corrected(error)

    def _build_filter(
        self, state: ImuState, sigmas: np.ndarray, frames: list[TrackedFrame]
    ) -> Filter:
        """Start a filter at `state`, and propagate it through the frames with a clone at each."""
        filter_ = Filter(self._rig, state, np.diag(sigmas**2))
        for frame in frames:
            filter_.predict(self._imu, frame.stamp_ns)
            filter_.add_clone(frame)
        return filter_


def _gravity_aligned_state(stamp_ns: int, up_imu: np.ndarray, bias: np.ndarray) -> ImuState:
    """Return a state at rest at the origin, with the smallest rotation that takes `up_imu` to z.

    `Rotation.align_vectors` cannot do this in ROS 2 Jazzy's SciPy 1.11: given a single vector, it
    warns and returns an arbitrary yaw.
    """
    x, y, z = up_imu
    axis = np.array([y, -x, 0]) if x or y else np.array([1.0, 0, 0])
    R_odom_imu = Rotation.from_rotvec(unit(axis) * np.arctan2(np.hypot(x, y), z)).as_matrix()
    return ImuState(stamp_ns, pose(R_odom_imu, np.zeros(3)), np.zeros(3), bias)


def propagate_path(
    state: ImuState, intervals: list[np.ndarray], stamps_ns: list[int], noise: ImuNoise
) -> tuple[np.ndarray, np.ndarray]:
    """Propagate a state through intervals of samples, each of which ends at one of the stamps.

    Return the poses (N + 1, 4, 4) from the first state on, and their errors' Jacobians
    (N + 1, 6, 15) by the first state's error.
    """
    poses, transitions = [state.T_odom_imu], [np.eye(inertial.SIZE)]
    for samples, stamp_ns in zip(intervals, stamps_ns, strict=True):
        state, transition, _ = inertial.propagate(state, samples, stamp_ns, noise)
        poses.append(state.T_odom_imu)
        transitions.append(transition @ transitions[-1])
    return np.array(poses), np.array(transitions)[:, :6]


def log_scale_jacobian(positions: np.ndarray) -> np.ndarray:
    """Return the Jacobian (6 N,) of log |positions| by the errors of their N poses."""
    return np.hstack([np.zeros_like(positions), positions]).ravel() / np.square(positions).sum()


def _scale_sigma(filter_: Filter) -> float:
    """Return the relative standard deviation of the path's size. It starts at the origin."""
    jacobian = log_scale_jacobian(filter_.window.T_odom_imu[:, :3, 3])
    covariance = filter_.covariance[filter_.clone_rows, filter_.clone_rows]
    return float(np.sqrt(jacobian @ covariance @ jacobian))
