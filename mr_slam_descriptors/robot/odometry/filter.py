"""The state and covariance of an MSCKF that also keeps its longest tracks as SLAM landmarks.

The error state is the camera's clock (see `camera_clock`), the cameras' calibration (see
`calibration_error`), the clones (6 each, oldest first), the IMU, and the landmarks (3 each).
Every measurement goes into one set of normal equations, so an update is one solve.
"""

from dataclasses import dataclass, replace

import numpy as np

from mr_slam_descriptors.numerics.geometry import angle_rad, inverse, skew
from mr_slam_descriptors.robot.odometry import (
    calibration_error,
    camera_clock,
    inertial,
    kalman,
    reprojection,
)
from mr_slam_descriptors.robot.odometry.calibration_error import CALIBRATION_TERMS
from mr_slam_descriptors.robot.odometry.camera_clock import CameraClock
from mr_slam_descriptors.robot.odometry.imu_noise import NoiseEstimator
from mr_slam_descriptors.robot.odometry.inertial import ImuState
from mr_slam_descriptors.robot.odometry.priors import AdaptivePriors, Group
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.scale_consistency import keep_scale_unobservable
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame
from mr_slam_descriptors.robot.odometry.window import MAX_CLONES, LandmarkFit, Window
from mr_slam_descriptors.sensors.rig import Rig

_CLOCK = slice(0, camera_clock.SIZE)
# The narrow ends suit an IMU with a factory calibration, and the wide ends one without.
_IMU_PRIORS = (
    Group(inertial.GYRO_BIAS, 0.1, 0.1),
    Group(inertial.ACCEL_BIAS, 0.1, 1.0),
    Group(inertial.GYRO_GAIN, 0.002, 0.03),
    Group(inertial.ACCEL_GAIN, 0.005, 0.03),
)
_CLEAR_TURN_RAD = 0.03  # far more than vibration or the gyroscope's noise gives within the window
# This prior on (x, y, inverse depth) is loose, so that a landmark's observations alone place it.
_LANDMARK_SIGMAS = np.array([0.05, 0.05, 1.0])


@dataclass(frozen=True)
class NormalEquations:
    """The measurements of one update in information form: H' R^-1 H and H' R^-1 r."""

    information: np.ndarray  # (state, state)
    gradient: np.ndarray  # (state,)


@dataclass(frozen=True)
class Posterior:
    """The result of an update, before it is applied."""

    error: np.ndarray  # (state,)
    covariance: np.ndarray  # (state, state)
    surprise: float  # the error's chi-squared under the prediction, over what is expected of it


class Filter:
    """Holds the state and its covariance. `update.update` chooses the measurements."""

    def __init__(
        self,
        rig: Rig,
        state: ImuState,
        motion_covariance: np.ndarray,
        clock: CameraClock,
        noise: NoiseEstimator,
    ) -> None:
        """`motion_covariance` (9, 9) is that of the state's rotation, position and velocity."""
        self.state, self.clock, self.window = state, clock, Window(rig)
        self.noise_estimator = noise
        camera_starts = range(_CLOCK.stop, self.clone_rows.start, CALIBRATION_TERMS)
        groups = [
            *camera_clock.PRIORS,
            *(each.shifted(start) for start in camera_starts for each in calibration_error.PRIORS),
            *(each.shifted(self.imu_rows.start - inertial.MOTION.stop) for each in _IMU_PRIORS),
        ]
        self._priors = AdaptivePriors(groups)
        self._priors.start_from(self._calibration_terms())
        self.covariance = np.zeros((self.imu_rows.stop, self.imu_rows.stop))
        self.covariance[self.motion_rows, self.motion_rows] = motion_covariance
        rows = self._calibration_rows()
        self.covariance[rows, rows] = self._priors.widest_sigmas**2
        self.w_imu = np.zeros(3)  # over the last moments, which averages out vibration
        self._ids = np.zeros(0, np.int64)  # of the landmarks' tracks
        self._anchors = np.zeros(0, np.int64)
        self._points = np.zeros((0, 3))

    @property
    def clone_rows(self) -> slice:
        """The clones' part of the error state."""
        start = _CLOCK.stop + self.window.calibration.size
        return slice(start, start + 6 * len(self.window.clones))

    @property
    def imu_rows(self) -> slice:
        """The IMU's part of the error state."""
        start = self.clone_rows.stop
        return slice(start, start + inertial.SIZE)

    @property
    def motion_rows(self) -> slice:
        """The part of the error state that holds the IMU's rotation, position and velocity."""
        start = self.clone_rows.stop
        return slice(start, start + inertial.MOTION.stop)

    @property
    def motion_covariance(self) -> np.ndarray:
        return self.covariance[self.motion_rows, self.motion_rows]

    @property
    def barely_moves(self) -> bool:
        """Whether the window shows neither the parallax for a landmark nor a clear turn."""
        if len(self._ids):
            return False
        poses = self.window.T_odom_imu
        return bool(angle_rad(inverse(poses[0]) @ poses[-1]) < _CLEAR_TURN_RAD)

    def predict(self, imu: SampleBuffer, stamp_ns: int) -> None:
        """Propagate the state and its covariance to `stamp_ns`, which is on the IMU's clock."""
        stamp_ns = max(stamp_ns, self.state.stamp_ns)
        samples, rows = imu.between(self.state.stamp_ns, stamp_ns), self.imu_rows
        self.state, transition, process_noise = inertial.propagate(
            self.state, samples, stamp_ns, self.noise_estimator.noise
        )
        self.w_imu = self.state.intrinsics.apply(imu.mean_around(stamp_ns))[:3]
        self._transform(self.motion_rows, transition, rows)
        self.covariance[rows, rows] += process_noise

    def add_clone(self, frame: TrackedFrame, at_rest: bool = False) -> None:
        """Clone the IMU's pose at a frame, and marginalise what is no longer needed.

        That is the oldest clone if the window is full, and the landmarks whose tracks have ended.
        """
        if self.window.clones:
            self._advance_clock(frame)
        rows, clones, imu = np.arange(len(self.covariance)), self.clone_rows, self.imu_rows
        kept_clone_rows = rows[clones]
        if len(self.window.clones) == MAX_CLONES:
            self._move_anchors()
            self.window.drop_oldest()
            self._anchors = self._anchors - 1
            kept_clone_rows = kept_clone_rows[6:]
        tracked = (self._ids[:, None] == frame.ids).any(axis=1)
        new_clone_rows = rows[imu][:6]
        landmark_rows = rows[imu.stop :].reshape(-1, 3)[tracked].ravel()
        order = np.concatenate(
            [rows[: clones.start], kept_clone_rows, new_clone_rows, rows[imu], landmark_rows]
        )
        self.covariance = self.covariance.take(order, axis=0).take(order, axis=1)
        self._ids, self._points = self._ids[tracked], self._points[tracked]
        self._anchors = self._anchors[tracked]
        self.window.append(frame, self.state.T_odom_imu, np.zeros(3) if at_rest else self.w_imu)
        if not at_rest:  # the rates of a resting IMU are only noise, and show nothing of the clock
            self._couple_newest_clone_to_clock(frame)

    def observe_landmarks(self) -> tuple[np.ndarray, LandmarkFit]:
        """Return the landmarks' rows in the window, and their fit to their new observations."""
        rows = self.window.rows(self._ids)
        return rows, self.window.fit(self.window.unused_bearings(rows), self._anchors, self._points)

    def add_landmarks(self, ids: np.ndarray, anchors: np.ndarray, points: np.ndarray) -> None:
        """Append landmarks to the state, with a loose prior and no correlations."""
        size = len(self.covariance)
        grown = np.diag(np.concatenate([np.zeros(size), np.tile(_LANDMARK_SIGMAS**2, len(ids))]))
        grown[:size, :size] = self.covariance
        self.covariance = grown
        self._ids = np.concatenate([self._ids, ids])
        self._anchors = np.concatenate([self._anchors, anchors])
        self._points = np.concatenate([self._points, points])

    def inflate_last_step(self, sigmas: np.ndarray) -> None:
        """Add process noise (9,) in rotation, position and velocity since the previous clone.

        The newest clone and the IMU are at the same instant, so both get the same noise.
        """
        to_invariant = np.eye(9)  # from plain additive errors to right-invariant ones
        to_invariant[3:6, :3] = skew(self.state.T_odom_imu[:3, 3])
        to_invariant[6:9, :3] = skew(self.state.v_odom)
        sqrt_noise = np.vstack([to_invariant[:6], to_invariant]) * sigmas
        rows = slice(self.imu_rows.start - 6, self.imu_rows.start + 9)
        self.covariance[rows, rows] += sqrt_noise @ sqrt_noise.T

    def normal_equations(
        self, fit: LandmarkFit, weights: np.ndarray, at_rest: bool
    ) -> NormalEquations:
        """Return the normal equations of the tracks whose weight is positive.

        `fit` must start with the state's landmarks, in order. Its other tracks are marginalised.
        A camera `at_rest` shows nothing of its calibration, which would follow the IMU's noise.
        """
        used = weights > 0
        landmarks = self._landmark_rows()[used[: len(self._ids)]]
        shared, couplings, own = self.window.normal_equations(
            fit.subset(used), weights[used], len(landmarks)
        )
        if at_rest:
            terms = slice(self.window.calibration.size)
            shared[terms] = shared[:, terms] = couplings[:, :, terms] = 0
        size = len(self.covariance)
        shared_rows = slice(_CLOCK.stop, self.clone_rows.stop)  # the calibration and the clones
        information, gradient = np.zeros((size, size)), np.zeros(size)
        information[shared_rows, shared_rows], gradient[shared_rows] = (
            shared[:-1, :-1],
            shared[:-1, -1],
        )
        information[landmarks, shared_rows] = couplings[:, :, :-1]
        information[shared_rows, shared_rows.stop :] = information[
            shared_rows.stop :, shared_rows
        ].T
        information[landmarks[:, :, None], landmarks[:, None, :]] = own
        gradient[landmarks] = couplings[:, :, -1]
        return NormalEquations(information, gradient)

    def solve(self, equations: NormalEquations) -> Posterior:
        """Compute the Kalman update, with any change of the calibration's priors."""
        information, gradient = equations.information, equations.gradient.copy()
        rows, change = self._calibration_rows(), self._priors.change_of_information()
        gradient[rows] -= change * self._calibration_terms()
        P = kalman.with_measurements(self.covariance, information)
        if (changed := np.flatnonzero(change)).size:
            P = kalman.with_own_information(P, rows[changed], change[changed])
        error = P @ gradient
        pull = gradient - information @ error
        pull[rows] -= change * error[rows]
        surprise = error @ pull / max(np.vdot(equations.information, P), 1)
        posterior = Posterior(error, P, surprise)
        self._keep_scale_unobservable(posterior, pull)
        return posterior

    def apply(self, posterior: Posterior, measure_noise: bool) -> None:
        """Correct the state, and adapt the priors. The IMU's noise is adapted only if asked for."""
        error, clones, imu = posterior.error, self.clone_rows, self.imu_rows
        if measure_noise:
            self._measure_noise(posterior)
        self.covariance = posterior.covariance
        self.clock = self.clock.corrected(error[_CLOCK])
        calibration = self.window.calibration
        calibration += error[_CLOCK.stop : clones.start].reshape(calibration.shape)
        inertial.correct_poses(self.window.T_odom_imu, error[clones].reshape(-1, 6))
        self.state = self.state.corrected(error[imu])
        self._points += error[imu.stop :].reshape(-1, 3)
        variances = self.covariance.diagonal()[self._calibration_rows()]
        self._priors.adapt(self._calibration_terms(), variances)

    def _keep_scale_unobservable(self, posterior: Posterior, pull: np.ndarray) -> None:
        """Adjust a posterior in place, as `scale_consistency` explains."""
        T_odom_imu = np.concatenate([self.window.T_odom_imu, self.state.T_odom_imu[None]])
        layout = self.clone_rows.start, self.imu_rows.stop
        keep_scale_unobservable(
            posterior.covariance,
            posterior.error,
            pull,
            *layout,
            T_odom_imu,
            self.state.v_odom,
            self._points,
            self.noise_estimator.noise.accelerometer_noise_density,
        )

    def _measure_noise(self, posterior: Posterior) -> None:
        """Pass the corrections of the last step's rotation and of the velocity to the estimator."""
        newest = self.clone_rows.stop - 6
        jacobian = np.zeros((6, 6 + inertial.MOTION.stop + 6))
        rows = slice(newest - 6, self.motion_rows.stop)
        jacobian[:3, :3], jacobian[:3, 12:15], jacobian[3:, 18:] = -np.eye(3), np.eye(3), np.eye(3)
        explained = self.covariance[rows, rows] - posterior.covariance[rows, rows]
        variances = (jacobian @ explained * jacobian).reshape(2, -1).sum(axis=1)
        self.noise_estimator.add_corrections(
            (jacobian @ posterior.error[rows]).reshape(2, 3), variances
        )

    def _calibration_rows(self) -> np.ndarray:
        """Return the rows of the clock, the cameras' calibration and the IMU's intrinsics."""
        intrinsics = np.arange(self.motion_rows.stop, self.imu_rows.stop)
        return np.concatenate([np.arange(self.clone_rows.start), intrinsics])

    def _calibration_terms(self) -> np.ndarray:
        cameras, imu = self.window.calibration.ravel(), self.state.intrinsics.terms
        return np.concatenate([self.clock.terms, cameras, imu])

    def recentre(self) -> np.ndarray:
        """Move the origin to the IMU, and return the shift.

        The error's lever arms grow with distance, and so does the variance of the unobservable
        position and yaw, until they would drown the rest in rounding. Both restart from zero.
        """
        shift, imu = self.state.T_odom_imu[:3, 3].copy(), self.imu_rows
        jacobian = np.eye(imu.stop)
        clones = range(self.clone_rows.start, imu.start + 1, 6)
        for start in clones:
            jacobian[start + 3 : start + 6, start : start + 3] = -skew(shift)
        gauge = jacobian[imu.start + 2 : imu.start + 6].copy()  # the IMU's yaw and position
        for start in clones:
            jacobian[start + 2 : start + 6] -= gauge
        self._transform(slice(imu.stop), jacobian, slice(imu.stop))
        T_odom_imu = self.state.T_odom_imu.copy()
        T_odom_imu[:3, 3] = 0
        self.state = replace(self.state, T_odom_imu=T_odom_imu)
        self.window.T_odom_imu[:, :3, 3] -= shift
        return shift

    def _advance_clock(self, frame: TrackedFrame) -> None:
        """Let the time offset drift from the newest clone to a frame."""
        elapsed_s = (frame.stamp_ns - self.window.clones[-1].stamp_ns) * 1e-9
        transition, process_noise = camera_clock.transition(elapsed_s, frame)
        self.clock = CameraClock(transition @ self.clock.terms)
        self._transform(_CLOCK, transition, _CLOCK)
        self.covariance[_CLOCK, _CLOCK] += process_noise

    def _couple_newest_clone_to_clock(self, frame: TrackedFrame) -> None:
        """Account for the image being later than the state by the clock's error.

        The clone's Jacobian by the image's time is the pose's rate of change (Li and Mourikis).
        """
        P, T = self.covariance, self.state.T_odom_imu
        w_odom = T[:3, :3] @ self.w_imu
        rates = np.append(w_odom, self.state.v_odom + skew(T[:3, 3]) @ w_odom)
        lag_s = (self.clock.imu_time_ns(frame) - self.state.stamp_ns) * 1e-9
        inertial.correct_poses(self.window.T_odom_imu[-1:], lag_s * rates[None])
        jacobian = rates[:, None] * camera_clock.time_jacobian(frame)
        newest = slice(self.clone_rows.stop - 6, self.clone_rows.stop)
        P[newest] += jacobian @ P[_CLOCK]
        P[:, newest] += P[:, _CLOCK] @ jacobian.T

    def _landmark_rows(self) -> np.ndarray:
        return np.arange(self.imu_rows.stop, len(self.covariance)).reshape(-1, 3)

    def _move_anchors(self) -> None:
        """Re-anchor the landmarks of the oldest clone at the newest clone."""
        moving, newest = np.flatnonzero(self._anchors == 0), len(self.window.clones) - 1
        if not len(moving):
            return
        cameras, points = self.window.T_odom_cam, self._points[moving]
        jacobians = reprojection.move_anchor(cameras[0, 0], cameras[newest, 0], points)
        self._points[moving], self._anchors[moving] = points, newest
        rows = self._landmark_rows()[moving]
        jacobian = np.zeros((len(moving), 3, len(self.covariance)))
        np.put_along_axis(jacobian, rows[:, None, :], jacobians[:, :, :3], axis=2)
        by_clones = jacobian[:, :, self.clone_rows]
        by_clones[:, :, :6], by_clones[:, :, -6:] = jacobians[:, :, 3:], -jacobians[:, :, 3:]
        self._transform(rows.ravel(), jacobian.reshape(rows.size, -1), slice(None))

    def _transform(self, rows: slice | np.ndarray, jacobian: np.ndarray, sources: slice) -> None:
        """Replace the errors at `rows` with `jacobian` times those at `sources`."""
        P = self.covariance
        P[rows] = jacobian @ P[sources]
        P[:, rows] = P[:, sources] @ jacobian.T
