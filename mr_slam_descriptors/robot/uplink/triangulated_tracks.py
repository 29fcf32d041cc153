"""Triangulates the tracks of one clone from all their observations in the window."""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.tables import Table
from mr_slam_descriptors.robot.odometry.window import Window

# A range with a larger relative standard deviation counts as unknown. A higher bound admits more
# distant landmarks, but cuts their patches at the wrong size more often.
_MAX_RANGE_ERROR = 0.15
# A track with a larger RMS residual does not follow a fixed point.
_MAX_RESIDUAL_SIGMAS = 2


@dataclass(frozen=True)
class TriangulatedTracks(Table):
    """The tracks that one clone observes, with their ranges from its first camera."""

    ids: np.ndarray  # (N,), rising
    bearings: np.ndarray  # (N, 3): as calibrated; the server finds the lens's error for itself
    ranges_m: np.ndarray  # (N,): NaN where there is too little parallax
    range_errors: np.ndarray  # (N,): the range's standard deviation, as a share of it
    observations_before: (
        np.ndarray
    )  # (N,): how many of the window's earlier clones observe the track
    observations_after: np.ndarray  # (N,)

    @property
    def p_cam(self) -> np.ndarray:
        return self.bearings * self.ranges_m[:, None]


def triangulate_tracks(window: Window, index: int) -> TriangulatedTracks:
    """Triangulate the tracks that clone `index` observes, and leave out the outliers."""
    clone = window.clones[index]
    rows = window.rows(clone.ids)
    bearings = window.global_shutter_bearings(rows, index)
    fit = window.triangulate(window.bearings[rows], anchor=index)
    well_constrained = fit.inverse_depth_sigmas < _MAX_RANGE_ERROR * fit.points[:, 2]
    inverse_depths = np.where(well_constrained, fit.points[:, 2], np.nan)
    observed = window.observed[rows]
    tracks = TriangulatedTracks(
        ids=clone.ids,
        bearings=bearings,
        ranges_m=1 / (inverse_depths * bearings[:, 2]),
        range_errors=fit.inverse_depth_sigmas / inverse_depths,
        observations_before=observed[:, :index].sum(axis=1),
        observations_after=observed[:, index + 1 :].sum(axis=1),
    )
    return tracks.subset(fit.residuals_rad < _MAX_RESIDUAL_SIGMAS * window.noise_rad)
