"""A sliding-window Kalman filter: an MSCKF that also keeps its longest tracks in the state.

The error state is the window's poses (6 each, oldest first), the IMU (15), and the landmarks
(3 each). Every measurement goes into one set of normal equations, so an update is one solve.
"""

from dataclasses import replace

import numpy as np

from mr_slam_descriptors.geometry import skew
from mr_slam_descriptors.odometry import inertial, reprojection
from mr_slam_descriptors.odometry.inertial import ImuState
from mr_slam_descriptors.odometry.tracker import View
from mr_slam_descriptors.odometry.window import LENGTH, Fit, Window
from mr_slam_descriptors.sensors import Rig

_MAX_LANDMARKS = 40
_MIN_VIEWS = 3
_MIN_LANDMARK_VIEWS = 5
_MAX_LANDMARK_DEPTH_ERROR = 0.2  # relative
_LANDMARK_PRIOR = np.array([0.05, 0.05, 1.0]) ** 2  # loose: its observations then place it
_OUTLIER_SIGMAS = 2.0
_STILL_M_S = 0.005
_STILL_CHI2 = 16.0


class Filter:
    def __init__(self, rig: Rig, state: ImuState, covariance: np.ndarray) -> None:
        self.state, self.covariance = state, covariance.copy()
        self.window = Window(rig.cameras)
        self.supported_ns = state.stamp_ns  # when the images last held the estimate in place
        self._noise = rig.imu_noise
        self._ids = np.zeros(0, np.int64)  # of the landmarks' tracks
        self._anchors = np.zeros(0, np.int64)
        self._points = np.zeros((0, 3))

    @property
    def imu_rows(self) -> slice:
        start = 6 * len(self.window.views)
        return slice(start, start + inertial.SIZE)

    def predict(self, samples: np.ndarray, stamp_ns: int) -> None:
        self.state, transition, gained = inertial.propagate(
            self.state, samples, stamp_ns, self._noise
        )
        self._transform(self.imu_rows, transition, self.imu_rows)
        self.covariance[self.imu_rows, self.imu_rows] += gained

    def add_view(self, view: View) -> None:
        """Copy the IMU's pose into the window. The oldest view leaves if it is full."""
        rows, start = np.arange(len(self.covariance)), self.imu_rows.start
        kept = np.isin(self._ids, view.ids)
        leaving = len(self.window.views) == LENGTH
        if leaving:
            self._move_anchors()
            self.window.drop_oldest()
        landmark_rows = rows[start + inertial.SIZE :].reshape(-1, 3)[kept].ravel()
        order = np.concatenate(
            [rows[6 * leaving : start + 6], rows[start : start + inertial.SIZE], landmark_rows]
        )
        self.covariance = self.covariance.take(order, axis=0).take(order, axis=1)
        self._ids, self._points = self._ids[kept], self._points[kept]
        self._anchors = self._anchors[kept] - leaving
        self.window.append(view, self.state.T_odom_imu)

    def update(self, still: bool, everything: bool = False) -> np.ndarray:
        """Correct the state with the tracks that are due. Returns the ids of outliers."""
        window = self.window
        held_rows = window.rows(self._ids)
        held = window.fit(window.unused_bearings(held_rows), self._anchors, self._points)
        held_weights, held_places = self._weigh(held), self._places()
        rows, fit, weights, places = self._take_tracks(held_rows, everything)

        size = len(self.covariance)
        information, gradient = np.zeros((size, size)), np.zeros(size)
        window.add_information(held, held_weights, held_places, information, gradient)
        window.add_information(fit, weights, places, information, gradient)
        if still:
            self._add_stillness(information, gradient)
        self._solve(information, gradient)

        used, weights = np.concatenate([held_rows, rows]), np.concatenate([held_weights, weights])
        window.first_unused[used] = len(window.views)
        if weights.sum() >= 3 or still:
            self.supported_ns = self.state.stamp_ns
        return window.ids[used[weights == 0]]

    def _take_tracks(
        self, held_rows: np.ndarray, everything: bool
    ) -> tuple[np.ndarray, Fit, np.ndarray, np.ndarray]:
        """Tracks that have ended, are about to lose a view, or now become landmarks."""
        window = self.window
        unused = window.seen & (np.arange(len(window.views)) >= window.first_unused[:, None])
        unused[held_rows] = False
        views, alive = unused.sum(axis=1), unused[:, -1]
        due = (views >= _MIN_VIEWS) & (~alive | (views == LENGTH) | everything)
        room = _MAX_LANDMARKS - len(self._ids)
        eligible = alive & (views >= _MIN_LANDMARK_VIEWS)
        eligible[np.flatnonzero(eligible)[3 * room :]] = False  # the oldest tracks come first
        rows = np.flatnonzero(due | eligible)

        fit = window.triangulate(window.unused_bearings(rows))
        weights = self._weigh(fit)
        firm = fit.deviations < _MAX_LANDMARK_DEPTH_ERROR * fit.points[:, 2]
        promoted = np.flatnonzero(eligible[rows] & firm & (weights > 0))[:room]
        self._add_landmarks(window.ids[rows[promoted]], fit.anchors[promoted], fit.points[promoted])
        places = np.full(len(rows), -1)
        places[promoted] = self._places()[len(held_rows) :]
        taken = due[rows] | (places >= 0)
        return rows[taken], fit.subset(taken), weights[taken], places[taken]

    def _weigh(self, fit: Fit) -> np.ndarray:
        """Cauchy weights, and zero for outliers.

        The scale follows the median, so a poor prediction cannot lock out every track.
        """
        errors = np.nan_to_num(fit.errors_rad, nan=np.inf)
        typical = np.sort(errors)[len(errors) // 2] if len(errors) >= 8 else 0.0
        scale = np.clip(1.5 * typical, self.window.noise_rad, 6 * self.window.noise_rad)
        in_front = fit.points[:, 2] > -3 * fit.deviations
        inlier = in_front & (errors < _OUTLIER_SIGMAS * scale)
        return np.where(inlier, 1 / (1 + (errors / scale) ** 2), 0.0)

    def _add_stillness(self, information: np.ndarray, gradient: np.ndarray) -> None:
        """Measure zero velocity, unless the filter knows better: a far scene looks still too."""
        rows = self.imu_rows.start + np.arange(inertial.SIZE)[inertial.VELOCITY]
        v = self.state.v_odom
        spread = self.covariance[np.ix_(rows, rows)] + (4 * _STILL_M_S) ** 2 * np.eye(3)
        if v @ np.linalg.solve(spread, v) < _STILL_CHI2:
            information[rows, rows] += _STILL_M_S**-2
            gradient[rows] -= v * _STILL_M_S**-2

    def _solve(self, information: np.ndarray, gradient: np.ndarray) -> None:
        """P = (P^-1 + information)^-1, in a form that allows the singular P that copies make."""
        P, imu = self.covariance, self.imu_rows
        system = P @ information
        system.flat[:: len(P) + 1] += 1
        P = np.linalg.solve(system, P)
        self.covariance = (P + P.T) / 2
        error = self.covariance @ gradient
        inertial.correct_poses(self.window.T_odom_imu, error[: imu.start].reshape(-1, 6))
        self.state = self.state.corrected(error[imu])
        self._points += error[imu.stop :].reshape(-1, 3)

    def _places(self) -> np.ndarray:
        return self.imu_rows.stop + 3 * np.arange(len(self._ids))

    def _add_landmarks(self, ids: np.ndarray, anchors: np.ndarray, points: np.ndarray) -> None:
        size = len(self.covariance)
        grown = np.diag(np.concatenate([np.zeros(size), np.tile(_LANDMARK_PRIOR, len(ids))]))
        grown[:size, :size] = self.covariance
        self.covariance = grown
        self._ids = np.concatenate([self._ids, ids])
        self._anchors = np.concatenate([self._anchors, anchors])
        self._points = np.concatenate([self._points, points])

    def _move_anchors(self) -> None:
        """Hand the landmarks anchored at the oldest view to the newest."""
        moving, newest = np.flatnonzero(self._anchors == 0), len(self.window.views) - 1
        if not len(moving):
            return
        cameras, points = self.window.T_odom_cam, self._points[moving]
        jacobians = reprojection.move_anchor(cameras[0, 0], cameras[newest, 0], points)
        self._points[moving], self._anchors[moving] = points, newest
        rows = self._places()[moving, None] + np.arange(3)
        change = np.zeros((len(moving), 3, len(self.covariance)))
        np.put_along_axis(change, rows[:, None, :], jacobians[:, :, :3], axis=2)
        change[:, :, :6] = jacobians[:, :, 3:]
        change[:, :, 6 * newest : 6 * newest + 6] = -jacobians[:, :, 3:]
        self._transform(rows.ravel(), change.reshape(rows.size, -1), slice(None))

    def _transform(self, rows: slice | np.ndarray, change: np.ndarray, sources: slice) -> None:
        """Replace the errors at `rows` with `change` times those at `sources`."""
        P = self.covariance
        P[rows] = change @ P[sources]
        P[:, rows] = P[:, sources] @ change.T

    def recentre(self) -> np.ndarray:
        """Move the origin to the IMU, and return the shift.

        The error's lever arms, and the variance of position and yaw that nothing can observe,
        grow with distance until they would drown the rest in rounding. Both restart from zero.
        """
        shift, imu = self.state.T_odom_imu[:3, 3].copy(), self.imu_rows
        change = np.eye(imu.stop)
        poses = range(0, imu.start + 1, 6)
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
