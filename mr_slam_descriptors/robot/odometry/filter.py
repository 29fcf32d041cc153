"""The state and covariance of an MSCKF that also keeps its longest tracks as SLAM landmarks.

The error state is the camera-IMU time offset (1), the cameras' calibration (8 each, see
`calibration_error`), the clones (6 each, oldest first), the IMU (15), and the landmarks (3 each).
Every measurement goes into one set of normal equations, so an update is one solve.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from mr_slam_descriptors.numerics.geometry import skew
from mr_slam_descriptors.robot.odometry import calibration_error, inertial, reprojection
from mr_slam_descriptors.robot.odometry.inertial import ImuState
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame
from mr_slam_descriptors.robot.odometry.window import MAX_CLONES, LandmarkFit, Window
from mr_slam_descriptors.sensors.rig import Rig

# A wider prior finds a larger time offset, but leaves the first clones less certain.
_TIME_OFFSET_SIGMA_S = 0.01
# This prior on (x, y, inverse depth) is loose, so that a landmark's observations alone place it.
_LANDMARK_SIGMAS = np.array([0.05, 0.05, 1.0])


@dataclass(frozen=True)
class NormalEquations:
    """The measurements of one update in information form: H' R^-1 H and H' R^-1 r."""

    information: np.ndarray  # (state, state)
    gradient: np.ndarray  # (state,)


class Filter:
    """Holds the state and its covariance. `update.update` chooses the measurements."""

    def __init__(self, rig: Rig, state: ImuState, covariance: np.ndarray) -> None:
        self.state, self.window = state, Window(rig.cameras)
        self.time_offset_s = 0.0  # add it to a frame's stamp to get the IMU's clock
        camera_sigmas = np.tile(calibration_error.PRIOR_SIGMAS, len(rig.cameras))
        calibration_sigmas = np.append(_TIME_OFFSET_SIGMA_S, camera_sigmas)
        self.covariance = block_diag(np.diag(calibration_sigmas**2), covariance)
        self._noise = rig.imu_noise
        self._gyro_rad_s = np.zeros(3)
        self._ids = np.zeros(0, np.int64)  # of the landmarks' tracks
        self._anchors = np.zeros(0, np.int64)
        self._points = np.zeros((0, 3))

    @property
    def clone_rows(self) -> slice:
        """The clones' part of the error state."""
        start = 1 + self.window.calibration.size
        return slice(start, start + 6 * len(self.window.clones))

    @property
    def imu_rows(self) -> slice:
        """The IMU's part of the error state."""
        start = self.clone_rows.stop
        return slice(start, start + inertial.SIZE)

    @property
    def velocity_covariance(self) -> np.ndarray:
        return self.covariance[self.imu_rows, self.imu_rows][inertial.VELOCITY, inertial.VELOCITY]

    def predict(self, imu: SampleBuffer, stamp_ns: int) -> None:
        """Propagate the state and its covariance to `stamp_ns`, which is on the IMU's clock."""
        stamp_ns = max(stamp_ns, self.state.stamp_ns)
        samples, rows = imu.between(self.state.stamp_ns, stamp_ns), self.imu_rows
        self.state, transition, process_noise = inertial.propagate(
            self.state, samples, stamp_ns, self._noise
        )
        self._gyro_rad_s = samples[-2:, 1:4].sum(axis=0) / 2 - self.state.bias[:3]
        self._transform(rows, transition, rows)
        self.covariance[rows, rows] += process_noise

    def add_clone(self, frame: TrackedFrame) -> None:
        """Clone the IMU's pose at a frame, and marginalise what is no longer needed.

        That is the oldest clone if the window is full, and the landmarks whose tracks have ended.
        """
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
        self.window.append(frame, self.state.T_odom_imu)
        self._couple_newest_clone_to_time_offset()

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

    def normal_equations(self, fit: LandmarkFit, weights: np.ndarray) -> NormalEquations:
        """Return the normal equations of the tracks whose weight is positive.

        `fit` must start with the state's landmarks, in order. Its other tracks are marginalised.
        """
        used = weights > 0
        landmarks = self._landmark_rows()[used[: len(self._ids)]]
        shared, couplings, own = self.window.normal_equations(
            fit.subset(used), weights[used], len(landmarks)
        )
        size = len(self.covariance)
        shared_rows = slice(1, self.clone_rows.stop)  # the calibration and the clones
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

    def solve(self, equations: NormalEquations) -> None:
        """Apply the Kalman update to the covariance and the state.

        P becomes (P^-1 + information)^-1. That is computed as (I + P information)^-1 P, because
        cloning makes P singular.
        """
        P, clones, imu = self.covariance, self.clone_rows, self.imu_rows
        system = P @ equations.information
        system.flat[:: len(P) + 1] += 1
        P = np.linalg.solve(system, P)
        self.covariance = (P + P.T) / 2
        error = self.covariance @ equations.gradient
        self.time_offset_s += error[0]
        self.window.calibration += error[1 : clones.start].reshape(self.window.calibration.shape)
        inertial.correct_poses(self.window.T_odom_imu, error[clones].reshape(-1, 6))
        self.state = self.state.corrected(error[imu])
        self._points += error[imu.stop :].reshape(-1, 3)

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

    def _couple_newest_clone_to_time_offset(self) -> None:
        """Account for the image being later than the state by the time offset's error.

        The clone's Jacobian by the time offset is the pose's rate of jacobian (Li and Mourikis).
        """
        P, T = self.covariance, self.state.T_odom_imu
        w_odom = T[:3, :3] @ self._gyro_rad_s
        jacobian = np.append(w_odom, self.state.v_odom + skew(T[:3, 3]) @ w_odom)
        newest = slice(self.clone_rows.stop - 6, self.clone_rows.stop)
        P[newest] += jacobian[:, None] * P[0]
        P[:, newest] += P[:, :1] * jacobian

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
