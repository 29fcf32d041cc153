"""A sliding-window Kalman filter: an MSCKF that also keeps its longest tracks in the state.

The error state is the time offset (1), the cameras' calibration (see `lens_error`), the window's
poses (6 each, oldest first), the IMU (15), and the landmarks (3 each). Every measurement goes
into one set of normal equations, so an update is one solve.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from mr_slam_descriptors.numerics.geometry import skew
from mr_slam_descriptors.robot.odometry import inertial, lens_error, reprojection
from mr_slam_descriptors.robot.odometry.inertial import ImuState
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.tracker import View
from mr_slam_descriptors.robot.odometry.window import LENGTH, Fit, Window
from mr_slam_descriptors.sensors.rig import Rig

_TIME_OFFSET_PRIOR_S = 0.01
_LANDMARK_PRIOR = np.array([0.05, 0.05, 1.0])  # loose: its observations then place it


@dataclass(frozen=True)
class NormalEquations:
    information: np.ndarray  # (state, state)
    gradient: np.ndarray  # (state,)


class Filter:
    def __init__(self, rig: Rig, state: ImuState, covariance: np.ndarray) -> None:
        self.state, self.window = state, Window(rig.cameras)
        self.time_offset_s = 0.0  # add it to a frame's stamp to get the IMU's clock
        calibration = np.append(_TIME_OFFSET_PRIOR_S, np.tile(lens_error.PRIOR, len(rig.cameras)))
        self.covariance = block_diag(np.diag(calibration**2), covariance)
        self._noise = rig.imu_noise
        self._gyro_rad_s = np.zeros(3)
        self._ids = np.zeros(0, np.int64)  # of the landmarks' tracks
        self._anchors = np.zeros(0, np.int64)
        self._points = np.zeros((0, 3))

    @property
    def pose_rows(self) -> slice:
        start = 1 + self.window.lenses.size
        return slice(start, start + 6 * len(self.window.views))

    @property
    def imu_rows(self) -> slice:
        start = self.pose_rows.stop
        return slice(start, start + inertial.SIZE)

    @property
    def velocity_covariance(self) -> np.ndarray:
        return self.covariance[self.imu_rows, self.imu_rows][inertial.VELOCITY, inertial.VELOCITY]

    def predict(self, imu: SampleBuffer, stamp_ns: int) -> None:
        """Carry the state to `stamp_ns` on the IMU's clock."""
        stamp_ns = max(stamp_ns, self.state.stamp_ns)
        samples, rows = imu.between(self.state.stamp_ns, stamp_ns), self.imu_rows
        self.state, transition, gained = inertial.propagate(
            self.state, samples, stamp_ns, self._noise
        )
        self._gyro_rad_s = samples[-2:, 1:4].sum(axis=0) / 2 - self.state.bias[:3]
        self._transform(rows, transition, rows)
        self.covariance[rows, rows] += gained

    def add_view(self, view: View) -> None:
        """Copy the IMU's pose into the window. The oldest view leaves if it is full."""
        rows, poses, imu = np.arange(len(self.covariance)), self.pose_rows, self.imu_rows
        kept = (self._ids[:, None] == view.ids).any(axis=1)
        leaving = len(self.window.views) == LENGTH
        if leaving:
            self._move_anchors()
            self.window.drop_oldest()
        before, after = rows[: poses.start], rows[imu.stop :].reshape(-1, 3)[kept].ravel()
        staying = rows[poses.start + 6 * leaving : imu.start + 6]
        order = np.concatenate([before, staying, rows[imu], after])
        self.covariance = P = self.covariance.take(order, axis=0).take(order, axis=1)
        self._ids, self._points = self._ids[kept], self._points[kept]
        self._anchors = self._anchors[kept] - leaving
        self.window.append(view, self.state.T_odom_imu)

        # The image was taken as much later than the state as the time offset is in error.
        T, copy = self.state.T_odom_imu, slice(self.pose_rows.stop - 6, self.pose_rows.stop)
        turning = T[:3, :3] @ self._gyro_rad_s
        motion = np.append(turning, self.state.v_odom + skew(T[:3, 3]) @ turning)
        P[copy] += motion[:, None] * P[0]
        P[:, copy] += P[:, :1] * motion

    def observe_landmarks(self) -> tuple[np.ndarray, Fit]:
        """Their rows in the window, and how well they predict their new observations."""
        rows = self.window.rows(self._ids)
        return rows, self.window.fit(self.window.unused_bearings(rows), self._anchors, self._points)

    def add_landmarks(self, ids: np.ndarray, anchors: np.ndarray, points: np.ndarray) -> None:
        size = len(self.covariance)
        grown = np.diag(np.concatenate([np.zeros(size), np.tile(_LANDMARK_PRIOR**2, len(ids))]))
        grown[:size, :size] = self.covariance
        self.covariance = grown
        self._ids = np.concatenate([self._ids, ids])
        self._anchors = np.concatenate([self._anchors, anchors])
        self._points = np.concatenate([self._points, points])

    def doubt_last_step(self, deviations: np.ndarray) -> None:
        """Add noise (9,) in rotation, position and velocity to the newest pose and the IMU."""
        change = np.eye(9)
        change[3:, :3] = np.vstack([skew(self.state.T_odom_imu[:3, 3]), skew(self.state.v_odom)])
        spread = np.vstack([change[:6], change]) * deviations
        rows = slice(self.imu_rows.start - 6, self.imu_rows.start + 9)
        self.covariance[rows, rows] += spread @ spread.T

    def normal_equations(self, fit: Fit, weights: np.ndarray) -> NormalEquations:
        """Of the tracks whose weight is positive. The first tracks are the landmarks', in order."""
        used = weights > 0
        landmarks = self._landmark_rows()[used[: len(self._ids)]]
        shared, couplings, own = self.window.normal_equations(
            fit.subset(used), weights[used], len(landmarks)
        )
        size, seen = len(self.covariance), slice(1, self.pose_rows.stop)
        information, gradient = np.zeros((size, size)), np.zeros(size)
        information[seen, seen], gradient[seen] = shared[:-1, :-1], shared[:-1, -1]
        information[landmarks, seen] = couplings[:, :, :-1]
        information[seen, seen.stop :] = information[seen.stop :, seen].T
        information[landmarks[:, :, None], landmarks[:, None, :]] = own
        gradient[landmarks] = couplings[:, :, -1]
        return NormalEquations(information, gradient)

    def solve(self, equations: NormalEquations) -> None:
        """P = (P^-1 + information)^-1, in a form that allows the singular P that copies make."""
        P, poses, imu = self.covariance, self.pose_rows, self.imu_rows
        system = P @ equations.information
        system.flat[:: len(P) + 1] += 1
        P = np.linalg.solve(system, P)
        self.covariance = (P + P.T) / 2
        error = self.covariance @ equations.gradient
        self.time_offset_s += error[0]
        self.window.lenses += error[1 : poses.start].reshape(self.window.lenses.shape)
        inertial.correct_poses(self.window.T_odom_imu, error[poses].reshape(-1, 6))
        self.state = self.state.corrected(error[imu])
        self._points += error[imu.stop :].reshape(-1, 3)

    def recentre(self) -> np.ndarray:
        """Move the origin to the IMU, and return the shift.

        The error's lever arms, and the variance of position and yaw that nothing can observe,
        grow with distance until they would drown the rest in rounding. Both restart from zero.
        """
        shift, imu = self.state.T_odom_imu[:3, 3].copy(), self.imu_rows
        change = np.eye(imu.stop)
        poses = range(self.pose_rows.start, imu.start + 1, 6)
        for start in poses:
            change[start + 3 : start + 6, start : start + 3] = -skew(shift)
        gauge = change[imu.start + 2 : imu.start + 6].copy()  # the IMU's yaw and position
        for start in poses:
            change[start + 2 : start + 6] -= gauge
        self._transform(slice(imu.stop), change, slice(imu.stop))
        T_odom_imu = self.state.T_odom_imu.copy()
        T_odom_imu[:3, 3] = 0
        self.state = replace(self.state, T_odom_imu=T_odom_imu)
        self.window.T_odom_imu[:, :3, 3] -= shift
        return shift

    def _landmark_rows(self) -> np.ndarray:
        return np.arange(self.imu_rows.stop, len(self.covariance)).reshape(-1, 3)

    def _move_anchors(self) -> None:
        """Hand the landmarks anchored at the oldest view to the newest."""
        moving, newest = np.flatnonzero(self._anchors == 0), len(self.window.views) - 1
        if not len(moving):
            return
        cameras, points = self.window.T_odom_cam, self._points[moving]
        jacobians = reprojection.move_anchor(cameras[0, 0], cameras[newest, 0], points)
        self._points[moving], self._anchors[moving] = points, newest
        rows = self._landmark_rows()[moving]
        change = np.zeros((len(moving), 3, len(self.covariance)))
        np.put_along_axis(change, rows[:, None, :], jacobians[:, :, :3], axis=2)
        by_poses = change[:, :, self.pose_rows]
        by_poses[:, :, :6], by_poses[:, :, -6:] = jacobians[:, :, 3:], -jacobians[:, :, 3:]
        self._transform(rows.ravel(), change.reshape(rows.size, -1), slice(None))

    def _transform(self, rows: slice | np.ndarray, change: np.ndarray, sources: slice) -> None:
        """Replace the errors at `rows` with `change` times those at `sources`."""
        P = self.covariance
        P[rows] = change @ P[sources]
        P[:, rows] = P[:, sources] @ change.T
