"""Static and dynamic initialisation of the filter, from a few seconds of frames.

In motion, the IMU's samples fix the whole path up to its initial tilt, velocity and gyroscope
bias. Gauss-Newton finds those eight numbers from the tracks. It starts with every landmark held
at one depth, where the problem has a single minimum, and weakens that prior step by step.
"""

from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import GRAVITY_M_S2, pose, unit
from mr_slam_descriptors.numerics.robust import cauchy_weight
from mr_slam_descriptors.robot.odometry import inertial
from mr_slam_descriptors.robot.odometry.camera_clock import CameraClock
from mr_slam_descriptors.robot.odometry.filter import Filter
from mr_slam_descriptors.robot.odometry.health import BLIND, CONTRADICTED, UNSCALED
from mr_slam_descriptors.robot.odometry.imu_intrinsics import ImuIntrinsics
from mr_slam_descriptors.robot.odometry.imu_noise import (
    NoiseEstimator,
    hinted_noise,
)
from mr_slam_descriptors.robot.odometry.inertial import ImuState
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.self_calibration import SelfCalibration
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
# If the gyroscope reads more while the corners get lost, it has probably misled the tracker.
_MAX_RATE_RAD_S = 4.0
# Two observations of a track leave too little to reveal that it is an outlier.
_MIN_OBSERVATIONS = 3
# A start needs this share of tracks to fit, and the scale's relative standard deviation to be
# below this over the longest span. A shorter span has a stricter bound, as it can afford to wait.
_MIN_INLIER_SHARE = 0.7
_MAX_SCALE_SIGMA = 0.15
# The weight of the depth prior at each Gauss-Newton step. A faster decline saves steps, but risks
# a wrong minimum.
_DEPTH_PRIORS = (1.0, 1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6) + (WEAK_DEPTH_PRIOR,) * 4

# These are the standard deviations of the first rotation, position and velocity. Yaw and position
# are zero by definition. The others are loose, as the same frames then update the filter.
_DYNAMIC_SIGMAS = np.array([0.2, 0.2, 0, 0, 0, 0, 3, 3, 3])
_STATIC_SIGMAS = np.array([0.2, 0.2, 0, 0, 0, 0, 0.02, 0.02, 0.02])
# Gauss-Newton solves for these: tilt, velocity, the gyroscope's bias, and the accelerometer's bias
# along gravity. Across gravity, that bias looks like tilt until the robot turns.
_UNKNOWNS = np.array([0, 1, 6, 7, 8, 9, 10, 11])
_STEP_SIGMAS = np.array([0.2, 0.2, 3, 3, 3, 0.1, 0.1, 0.1, 0.3])


class Initialiser:
    """Collects frames until they determine the first state, and then builds a filter."""

    def __init__(self, rig: Rig, imu: SampleBuffer, earlier: SelfCalibration | None = None) -> None:
        """Start from the calibration that an `earlier` filter has found, if there is one."""
        self._rig, self._imu = rig, imu
        self._hint = hinted_noise(rig.imu_noise)
        self.clock = earlier.clock if earlier else CameraClock()
        self._intrinsics = earlier.imu if earlier else None
        self._frames: list[TrackedFrame] = []
        self._next_try_ns = 0
        self.doubt = BLIND  # why the last attempt failed

    def add_frame(self, frame: TrackedFrame, stationary_since_ns: int | None) -> Filter | None:
        """Add a frame, and return a filter that has reached it if one can now be initialised."""
        oldest_ns = frame.stamp_ns - MAX_SPAN_NS
        self._frames = [each for each in self._frames if each.stamp_ns >= oldest_ns] + [frame]
        if len(frame.ids) < _MIN_TRACKS:
            self._frames, self.doubt = [], BLIND
            return None
        if len(self._frames) == 1:
            self.doubt = UNSCALED
        if stationary_since_ns is not None and self._frames[0].stamp_ns <= stationary_since_ns:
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
        """Take gravity and the biases from the mean of the samples at rest."""
        samples = self._between(frames[0], frames[-1])
        state, mean = self._rough_state(frames[0], samples), samples[:, 1:].mean(axis=0)
        gravity = np.append(np.zeros(3), GRAVITY_M_S2 * state.T_odom_imu[2, :3])
        error = np.zeros(inertial.SIZE)
        error[inertial.BIAS] = state.intrinsics.apply(mean) - gravity
        filter_ = self._build_filter(state.corrected(error), _STATIC_SIGMAS, frames[-MAX_CLONES:])
        update(filter_, frames[0].stamp_ns, at_rest=True, use_all_tracks=True)
        return filter_

    def _initialise_dynamic(self, frames: list[TrackedFrame]) -> Filter | None:
        """Solve for the first state in motion. Return None if the solution is not good enough."""
        intervals = [self._between(a, b) for a, b in pairwise(frames)]
        state = self._rough_state(frames[0], intervals[0])
        window = Window(self._rig)
        for frame in frames:
            window.append(frame, state.T_odom_imu, np.zeros(3))
        bearings = window.bearings[window.observed.sum(axis=1) >= _MIN_OBSERVATIONS]
        if len(bearings) < _MIN_TRACKS:
            rate_rad_s = np.linalg.norm(intervals[0][:, 1:4].mean(axis=0))
            self.doubt = CONTRADICTED if rate_rad_s > _MAX_RATE_RAD_S else BLIND
            return None
        for depth_prior in _DEPTH_PRIORS:
            state = self._gauss_newton_step(state, intervals, window, bearings, depth_prior)

        filter_ = self._build_filter(state, _DYNAMIC_SIGMAS, frames)
        update(filter_, None, use_all_tracks=True)
        fit = filter_.window.triangulate(bearings)
        inliers = (fit.residuals_rad < window.noise_rad) & (fit.points[:, 2] > 0)
        span_ns = frames[-1].stamp_ns - frames[0].stamp_ns
        scale_known = (
            _scale_sigma(filter_) < _MAX_SCALE_SIGMA * max(span_ns, _MIN_SPAN_NS[1]) / MAX_SPAN_NS
        )
        fits = inliers.mean() > _MIN_INLIER_SHARE
        self.doubt = UNSCALED if fits else CONTRADICTED
        return filter_ if fits and scale_known else None

    def _between(self, first: TrackedFrame, last: TrackedFrame) -> np.ndarray:
        return self._imu.between(self.clock.imu_time_ns(first), self.clock.imu_time_ns(last))

    def _rough_state(self, frame: TrackedFrame, samples: np.ndarray) -> ImuState:
        """Return a state at rest, which takes the mean of some samples for gravity."""
        mean = samples[:, 1:].mean(axis=0)
        intrinsics = self._intrinsics or ImuIntrinsics(usual_reading=mean * [0, 0, 0, 1, 1, 1])
        T_odom_imu = _gravity_aligned_pose(intrinsics.apply(mean)[3:])
        return ImuState(self.clock.imu_time_ns(frame), T_odom_imu, np.zeros(3), intrinsics)

    def _gauss_newton_step(
        self,
        state: ImuState,
        intervals: list[np.ndarray],
        window: Window,
        bearings: np.ndarray,
        depth_prior: float,
    ) -> ImuState:
        """Return the first state after one Gauss-Newton step, with the landmarks eliminated."""
        stamps_ns = [self.clock.imu_time_ns(clone) for clone in window.clones[1:]]
        window.T_odom_imu, jacobian = propagate_path(state, intervals, stamps_ns, self._hint)
        directions = np.zeros((inertial.SIZE, len(_STEP_SIGMAS)))
        directions[_UNKNOWNS, :-1] = np.eye(len(_UNKNOWNS))
        directions[inertial.ACCEL_BIAS, -1] = state.T_odom_imu[2, :3]
        poses_by_state = jacobian.reshape(-1, inertial.SIZE) @ directions

        fit = window.triangulate(bearings, depth_prior=depth_prior)
        fit = fit.subset(np.isfinite(fit.residuals_rad + fit.inverse_depth_sigmas))
        width_rad = max(np.median(fit.residuals_rad), window.noise_rad / 2)
        weights = cauchy_weight((fit.residuals_rad / width_rad) ** 2)
        equations, _, _ = window.normal_equations(fit, weights, depth_prior=depth_prior)
        first_pose = window.calibration.size
        projected = poses_by_state.T @ equations[first_pose:-1, first_pose:]
        system = projected[:, :-1] @ poses_by_state + np.diag(_STEP_SIGMAS**-2)
        return state.corrected(directions @ np.linalg.solve(system, projected[:, -1]))

    def _build_filter(
        self, state: ImuState, sigmas: np.ndarray, frames: list[TrackedFrame]
    ) -> Filter:
        """Start a filter at `state`, and propagate it through the frames with a clone at each."""
        noise = NoiseEstimator(self._hint, self._between(frames[0], frames[-1]))
        filter_ = Filter(self._rig, state, np.diag(sigmas**2), self.clock, noise)
        for frame in frames:
            filter_.predict(self._imu, filter_.clock.imu_time_ns(frame))
            filter_.add_clone(frame)
        return filter_


def _gravity_aligned_pose(up_imu: np.ndarray) -> np.ndarray:
    """Return a pose at the origin, with the smallest rotation that takes `up_imu` to z.

    `Rotation.align_vectors` cannot do this in ROS 2 Jazzy's SciPy 1.11: given a single vector, it
    warns and returns an arbitrary yaw.
    """
    x, y, z = up_imu
    axis = np.array([y, -x, 0]) if x or y else np.array([1.0, 0, 0])
    R_odom_imu = Rotation.from_rotvec(unit(axis) * np.arctan2(np.hypot(x, y), z)).as_matrix()
    return pose(R_odom_imu, np.zeros(3))


def propagate_path(
    state: ImuState, intervals: list[np.ndarray], stamps_ns: list[int], noise: ImuNoise
) -> tuple[np.ndarray, np.ndarray]:
    """Propagate a state through intervals of samples, each of which ends at one of the stamps.

    Return the poses (N + 1, 4, 4) from the first state on, and their errors' Jacobians
    (N + 1, 6, SIZE) by the first state's error.
    """
    poses, transitions = [state.T_odom_imu], [np.eye(inertial.SIZE)]
    for samples, stamp_ns in zip(intervals, stamps_ns, strict=True):
        state, transition, _ = inertial.propagate(state, samples, stamp_ns, noise)
        poses.append(state.T_odom_imu)
        transitions.append(transitions[-1].copy())
        transitions[-1][inertial.MOTION] = transition @ transitions[-2]
    return np.array(poses), np.array(transitions)[:, :6]


def log_scale_jacobian(positions: np.ndarray) -> np.ndarray:
    """Return the Jacobian (6 N,) of log |positions| by the errors of their N poses."""
    return np.hstack([np.zeros_like(positions), positions]).ravel() / np.square(positions).sum()


def _scale_sigma(filter_: Filter) -> float:
    """Return the relative standard deviation of the path's size. It starts at the origin."""
    jacobian = log_scale_jacobian(filter_.window.T_odom_imu[:, :3, 3])
    covariance = filter_.covariance[filter_.clone_rows, filter_.clone_rows]
    return float(np.sqrt(jacobian @ covariance @ jacobian))
