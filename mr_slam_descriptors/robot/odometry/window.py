"""The sliding window: the clones' poses, and every track's observations from them.

A clone is a copy of the IMU's pose at the time of an image, as in the MSCKF.
"""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import skew, unit
from mr_slam_descriptors.numerics.tables import Table
from mr_slam_descriptors.robot.odometry import calibration_error, reprojection
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame
from mr_slam_descriptors.sensors.rig import Rig

# More clones give tracks more parallax, but an update's cost grows with the cube of the state.
MAX_CLONES = 12
# The standard deviation of an observation. It sets how far the images are trusted over the IMU.
_NOISE_PX = 0.5
# This weight does no more than keep a landmark without parallax finite.
WEAK_DEPTH_PRIOR = 1e-7


@dataclass(frozen=True)
class LandmarkFit(Table):
    """Landmarks, and how well they explain their tracks. See `reprojection` for the shapes."""

    bearings: np.ndarray
    anchors: np.ndarray
    points: np.ndarray
    residuals_rad: np.ndarray  # (tracks,): RMS residual
    inverse_depth_sigmas: np.ndarray  # (tracks,): standard deviations, in 1/m


class Window:
    """Holds the recent clones and their observations, and triangulates tracks from them."""

    def __init__(self, rig: Rig) -> None:
        self._cameras = cameras = rig.cameras
        self._stated_readout_s = rig.readout_s
        self.noise_rad = _NOISE_PX * cameras[0].pixel_rad
        self.calibration = np.zeros((len(cameras), calibration_error.CALIBRATION_TERMS))
        self.clones: list[TrackedFrame] = []  # the frame of each clone, oldest first
        self.T_odom_imu = np.zeros((0, 4, 4))  # the pose of each clone
        self.ids = np.zeros(0, np.int64)  # the tracks that any clone observes, in rising order
        # These are the observations, as `calibration_error` describes: (tracks, clones, cameras, 6)
        self.bearings: np.ndarray = np.zeros((0, 0, len(cameras), 6))
        # For each track, this is the first clone whose observation the filter has not yet used.
        self.first_unused = np.zeros(0, np.int64)
        self._T_imu_cam = np.array([camera.T_imu_cam for camera in cameras])

    @property
    def T_odom_cam(self) -> np.ndarray:
        """The pose of each camera at each clone, as (clones, cameras, 4, 4)."""
        return self.T_odom_imu[:, None] @ self._T_imu_cam

    @property
    def observed(self) -> np.ndarray:
        """Whether the first camera observes each track at each clone, as (tracks, clones)."""
        return np.isfinite(self.bearings[:, :, 0, 0])

    def rows(self, ids: np.ndarray) -> np.ndarray:
        """Return the rows of `bearings` that hold the tracks with these ids."""
        return np.searchsorted(self.ids, ids)

    def append(self, clone: TrackedFrame, T_odom_imu: np.ndarray, w_imu: np.ndarray) -> None:
        """Add a clone that turns at `w_imu`, with its observations. New tracks get a row."""
        known, clones = self.bearings.shape[:2]
        new_ids = clone.ids[clone.ids > self.ids[-1]] if known else clone.ids
        self.ids = np.concatenate([self.ids, new_ids])
        self.first_unused = np.concatenate([self.first_unused, np.zeros_like(new_ids)])
        bearings = np.full((len(self.ids), clones + 1, *self.bearings.shape[2:]), np.nan)
        bearings[:known, :clones] = self.bearings
        bearings[self.rows(clone.ids), clones] = self._observations(clone, w_imu)
        self.bearings = bearings
        self.clones.append(clone)
        self.T_odom_imu = np.concatenate([self.T_odom_imu, T_odom_imu[None]])

    def _observations(self, clone: TrackedFrame, w_imu: np.ndarray) -> np.ndarray:
        """Return a clone's bearings at the time of its middle row, and their readout derivative."""
        observations = np.empty((len(clone.ids), len(self._cameras), 6))
        for index, camera in enumerate(self._cameras):
            bearings = clone.bearings[:, index]
            row_shares = camera.pixels(bearings)[:, 1:] / camera.size[1] - 0.5
            by_readout = row_shares * (bearings @ skew(-w_imu @ camera.T_imu_cam[:3, :3]))
            observations[:, index, :3] = bearings + self._stated_readout_s * by_readout
            observations[:, index, 3:] = by_readout
        return observations

    def global_shutter_bearings(self, rows: np.ndarray, clone: int) -> np.ndarray:
        """Return some tracks' bearings in a clone's first camera, without the rolling shutter."""
        observations = self.bearings[rows, clone, 0]
        readout_s = self.calibration[0, calibration_error.READOUT]
        return unit(observations[:, :3] + readout_s * observations[:, 3:])

    def drop_oldest(self) -> None:
        """Remove the oldest clone, and the tracks that no other clone observes."""
        kept = self.observed[:, 1:].any(axis=1)
        self.ids, self.bearings = self.ids[kept], self.bearings[kept, 1:]
        self.first_unused = np.maximum(self.first_unused[kept] - 1, 0)
        self.clones, self.T_odom_imu = self.clones[1:], self.T_odom_imu[1:]

    def unused_bearings(self, rows: np.ndarray) -> np.ndarray:
        """Return these tracks' observations, with NaN for those that the filter has used."""
        bearings = self.bearings[rows]
        bearings[np.arange(len(self.clones)) < self.first_unused[rows, None]] = np.nan
        return bearings

    def triangulate(
        self, bearings: np.ndarray, anchor: int | None = None, depth_prior: float = WEAK_DEPTH_PRIOR
    ) -> LandmarkFit:
        """Fit a landmark to each track, anchored at clone `anchor` or else its last observer."""
        if anchor is None:
            anchors = len(self.clones) - 1 - np.isfinite(bearings[:, ::-1, 0, 0]).argmax(axis=1)
        else:
            anchors = np.full(len(bearings), anchor)
        points = reprojection.rough_points(self.T_odom_cam, bearings, anchors, depth_prior)
        return self.fit(bearings, anchors, points, depth_prior, steps=1)

    def fit(
        self,
        bearings: np.ndarray,
        anchors: np.ndarray,
        points: np.ndarray,
        depth_prior: float = WEAK_DEPTH_PRIOR,
        steps: int = 0,
    ) -> LandmarkFit:
        """Return how well the landmarks fit, after refining them in place for `steps` steps."""
        residuals_rad, sigmas = reprojection.fit_points(
            self.T_odom_cam, self.calibration, bearings, anchors, points, depth_prior, steps
        )
        return LandmarkFit(bearings, anchors, points, residuals_rad, sigmas * self.noise_rad)

    def normal_equations(
        self,
        fit: LandmarkFit,
        weights: np.ndarray,
        kept: int = 0,
        depth_prior: float = WEAK_DEPTH_PRIOR,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the tracks' normal equations, with all but the first `kept` landmarks eliminated.

        The first result is the square block of the calibration's terms, the clones' errors and last
        the residual. The second couples the kept landmarks to those columns, as (kept, 3, columns).
        The third holds the kept landmarks' own blocks, as (kept, 3, 3).
        """
        J, U, W = reprojection.stack_jacobians(
            self.T_odom_cam,
            self.calibration,
            fit.bearings,
            fit.anchors,
            fit.points,
            depth_prior,
            weights / self.noise_rad**2,
        )
        eliminated = W[kept:].reshape(-1, J.shape[1])
        L = U[:kept].swapaxes(1, 2)
        return J.T @ J - eliminated.T @ eliminated, L @ W[:kept], L @ U[:kept]
