"""The last few views: where each was taken, and what every track looked like from there."""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.tables import Table
from mr_slam_descriptors.robot.odometry import lens_error, reprojection
from mr_slam_descriptors.robot.odometry.tracker import View
from mr_slam_descriptors.sensors.camera import Camera

LENGTH = 12
NOISE_PX = 0.5
FREE_DEPTH = 1e-7  # a pull that does no more than keep a landmark without parallax finite


@dataclass(frozen=True)
class Fit(Table):
    """Landmarks, and how well they explain their tracks. See `reprojection` for the shapes."""

    bearings: np.ndarray
    anchors: np.ndarray
    points: np.ndarray
    errors_rad: np.ndarray  # (tracks,): RMS residual
    deviations: np.ndarray  # (tracks,): of the inverse depth, 1/m


class Window:
    def __init__(self, cameras: tuple[Camera, ...]) -> None:
        self.noise_rad = NOISE_PX * cameras[0].pixel_rad
        self.lenses = np.zeros((len(cameras), lens_error.SIZE))
        self.views: list[View] = []
        self.T_odom_imu = np.zeros((0, 4, 4))  # per view
        self.ids = np.zeros(0, np.int64)  # of the tracks in any view, rising
        self.bearings: np.ndarray = np.zeros((0, 0, len(cameras), 3))  # per track, view and camera
        self.first_unused = np.zeros(0, np.int64)  # per track: the filter has had earlier views
        self._T_imu_cam = np.array([camera.T_imu_cam for camera in cameras])

    @property
    def T_odom_cam(self) -> np.ndarray:
        return self.T_odom_imu[:, None] @ self._T_imu_cam

    @property
    def seen(self) -> np.ndarray:
        """(tracks, views): whether the first camera has the track there."""
        return np.isfinite(self.bearings[:, :, 0, 0])

    def rows(self, ids: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ids, ids)

    def append(self, view: View, T_odom_imu: np.ndarray) -> None:
        known, views = self.bearings.shape[:2]
        born = view.ids[view.ids > self.ids[-1]] if known else view.ids
        self.ids = np.concatenate([self.ids, born])
        self.first_unused = np.concatenate([self.first_unused, np.zeros_like(born)])
        bearings = np.full((len(self.ids), views + 1, *view.bearings.shape[1:]), np.nan)
        bearings[:known, :views] = self.bearings
        bearings[self.rows(view.ids), views] = view.bearings
        self.bearings = bearings
        self.views.append(view)
        self.T_odom_imu = np.concatenate([self.T_odom_imu, T_odom_imu[None]])

    def drop_oldest(self) -> None:
        kept = self.seen[:, 1:].any(axis=1)
        self.ids, self.bearings = self.ids[kept], self.bearings[kept, 1:]
        self.first_unused = np.maximum(self.first_unused[kept] - 1, 0)
        self.views, self.T_odom_imu = self.views[1:], self.T_odom_imu[1:]

    def unused_bearings(self, rows: np.ndarray) -> np.ndarray:
        bearings = self.bearings[rows]
        bearings[np.arange(len(self.views)) < self.first_unused[rows, None]] = np.nan
        return bearings

    def triangulate(
        self, bearings: np.ndarray, anchor: int | None = None, pull: float = FREE_DEPTH
    ) -> Fit:
        """Fit a landmark to each track, anchored at the given view or else at its last."""
        if anchor is None:
            anchors = len(self.views) - 1 - np.isfinite(bearings[:, ::-1, 0, 0]).argmax(axis=1)
        else:
            anchors = np.full(len(bearings), anchor)
        rays = bearings[np.arange(len(bearings)), anchors, 0]
        points = rays / rays[:, 2:]
        points[:, 2] = reprojection.TYPICAL_INVERSE_DEPTH
        return self.fit(bearings, anchors, points, pull, steps=2)

    def fit(
        self,
        bearings: np.ndarray,
        anchors: np.ndarray,
        points: np.ndarray,
        pull: float = FREE_DEPTH,
        steps: int = 0,
    ) -> Fit:
        errors_rad, deviations = reprojection.fit_points(
            self.T_odom_cam, self.lenses, bearings, anchors, points, pull, steps
        )
        return Fit(bearings, anchors, points, errors_rad, deviations * self.noise_rad)

    def normal_equations(
        self, fit: Fit, weights: np.ndarray, kept: int = 0, pull: float = FREE_DEPTH
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the tracks, with all landmarks but the first `kept` eliminated.

        Returns the square block of the lenses' terms, the poses' errors and last the residual;
        and for the kept landmarks, their rows of that (kept, 3, columns) and own blocks.
        """
        J, U, W = reprojection.stack_rows(
            self.T_odom_cam,
            self.lenses,
            fit.bearings,
            fit.anchors,
            fit.points,
            pull,
            weights / self.noise_rad**2,
        )
        eliminated, L = W[kept:].reshape(-1, J.shape[1]), U[:kept].swapaxes(1, 2)
        return J.T @ J - eliminated.T @ eliminated, L @ W[:kept], L @ U[:kept]
