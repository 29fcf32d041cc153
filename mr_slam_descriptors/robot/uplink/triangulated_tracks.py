"""What the odometry's window knows of the tracks in one of its views."""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.tables import Table
from mr_slam_descriptors.robot.odometry.window import Window

_MAX_RANGE_ERROR = 0.15


@dataclass(frozen=True)
class TriangulatedTracks(Table):
    ids: np.ndarray  # (N,), rising
    bearings: np.ndarray  # (N, 3): as calibrated; the server finds the lens's error for itself
    ranges_m: np.ndarray  # (N,): NaN where there is too little parallax
    range_errors: np.ndarray  # (N,): relative
    views_before: np.ndarray  # (N,): how many of the window's earlier views show the track
    views_after: np.ndarray  # (N,)

    @property
    def p_cam(self) -> np.ndarray:
        return self.bearings * self.ranges_m[:, None]


def triangulate_tracks(window: Window, index: int) -> TriangulatedTracks:
    """Of the tracks that a fixed point explains."""
    view = window.views[index]
    rows, bearings = window.rows(view.ids), view.bearings[:, 0]
    fit, seen = window.triangulate(window.bearings[rows], anchor=index), window.seen[rows]
    firm = fit.deviations < _MAX_RANGE_ERROR * fit.points[:, 2]
    inverse_depths = np.where(firm, fit.points[:, 2], np.nan)
    ranges_m, errors = 1 / (inverse_depths * bearings[:, 2]), fit.deviations / inverse_depths
    lives = seen[:, :index].sum(axis=1), seen[:, index + 1 :].sum(axis=1)
    everything = TriangulatedTracks(view.ids, bearings, ranges_m, errors, *lives)
    return everything.subset(fit.errors_rad < 2 * window.noise_rad)
