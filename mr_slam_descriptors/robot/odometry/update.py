"""One update of the filter: which tracks it takes, how far it trusts each, and standing still."""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import skew
from mr_slam_descriptors.robot.odometry.filter import Filter, NormalEquations
from mr_slam_descriptors.robot.odometry.window import LENGTH, Fit

_MIN_VIEWS = 3
_MAX_LANDMARKS = 30
_MIN_LANDMARK_VIEWS = 5
_MAX_LANDMARK_DEPTH_ERROR = 0.2  # relative
_MIN_CROWD = 8  # tracks, for their median to mean something
_OUTLIER_SCALES = 2.0
_SURPRISE_SIGMAS = 2.5
_JOLT = np.repeat([0.01, 0.05, 0.5], 3)  # rad, m and m/s: a knock can exceed the IMU's range
_STILL_M = 0.0005
_STILL_CHI2 = 16.0


@dataclass(frozen=True)
class Verdict:
    """How the tracks of one update fared."""

    ids: np.ndarray  # (N,)
    agreed: np.ndarray  # (N,) bool
    surprised: bool  # most were far from where the IMU said
    held_still: bool  # standing still was measured too


def update(filter_: Filter, still_since_ns: int | None, everything: bool = False) -> Verdict:
    """Correct the filter with the tracks that are due or, given `everything`, with all."""
    window, noise_rad = filter_.window, filter_.window.noise_rad
    held_rows, held = filter_.observe_landmarks()
    if jolted := _typical_error_rad(held) > _SURPRISE_SIGMAS * noise_rad:
        filter_.doubt_last_step(_JOLT)
    rows, fit, weights = _take_tracks(filter_, held_rows, everything)
    rows, fit = np.concatenate([held_rows, rows]), Fit.joined([held, fit])
    weights = np.concatenate([_weigh(held, noise_rad), weights])
    window.first_unused[rows] = len(window.views)

    equations = filter_.normal_equations(fit, weights)
    still = still_since_ns is not None and _add_stillness(filter_, still_since_ns, equations)
    filter_.solve(equations)
    surprised = jolted or _typical_error_rad(fit) > _SURPRISE_SIGMAS * noise_rad
    return Verdict(window.ids[rows], weights > 0, surprised, still)


def _take_tracks(
    filter_: Filter, held_rows: np.ndarray, everything: bool
) -> tuple[np.ndarray, Fit, np.ndarray]:
    """Tracks that now become landmarks, then those that have ended or would lose a view."""
    window = filter_.window
    unused = window.seen & (np.arange(len(window.views)) >= window.first_unused[:, None])
    unused[held_rows] = False
    views, alive = unused.sum(axis=1), unused[:, -1]
    due = (views >= _MIN_VIEWS) & (~alive | (views == LENGTH) | everything)
    room = _MAX_LANDMARKS - len(held_rows)
    eligible = alive & (views >= _MIN_LANDMARK_VIEWS) & (room > 0)
    rows = np.flatnonzero(due | eligible)

    fit = window.triangulate(window.unused_bearings(rows))
    weights = _weigh(fit, window.noise_rad)
    firm = fit.deviations < _MAX_LANDMARK_DEPTH_ERROR * fit.points[:, 2]
    promoted = np.flatnonzero(eligible[rows] & firm & (weights > 0))
    promoted = promoted[np.argsort(fit.errors_rad[promoted])][:room]
    filter_.add_landmarks(window.ids[rows[promoted]], fit.anchors[promoted], fit.points[promoted])
    due[rows[promoted]] = False
    taken = np.concatenate([promoted, np.flatnonzero(due[rows])])
    return rows[taken], fit.subset(taken), weights[taken]


def _weigh(fit: Fit, noise_rad: float) -> np.ndarray:
    """Cauchy weights, and zero for outliers.

    The scale follows the typical error, so a poor prediction cannot lock out every track.
    """
    scale = min(6 * noise_rad, max(noise_rad, 1.5 * _typical_error_rad(fit)))
    in_front = fit.points[:, 2] > -3 * fit.deviations
    inlier = in_front & (fit.errors_rad < _OUTLIER_SCALES * scale)
    return np.where(inlier, 1 / (1 + (fit.errors_rad / scale) ** 2), 0.0)


def _typical_error_rad(fit: Fit) -> float:
    """The median, or zero for too few tracks. Sorting is quicker than numpy's median here."""
    count = len(fit.errors_rad)
    return float(np.sort(fit.errors_rad)[count // 2]) if count >= _MIN_CROWD else 0.0


def _add_stillness(filter_: Filter, since_ns: int, equations: NormalEquations) -> bool:
    """Measure that one step was zero, unless the filter knows better, as with a far scene.

    The step is the middle one of the still span, whose ends may hide a gentle start or stop.
    """
    span = [index for index, view in enumerate(filter_.window.views) if view.stamp_ns >= since_ns]
    if len(span) < 2:
        return False
    first = span[len(span) // 2 - 1]
    before, after = filter_.window.T_odom_imu[first : first + 2, :3, 3]
    H = np.hstack([skew(before), -np.eye(3), -skew(after), np.eye(3)])
    start = filter_.pose_rows.start + 6 * first
    rows, miss = slice(start, start + 12), before - after
    spread = H @ filter_.covariance[rows, rows] @ H.T + (4 * _STILL_M) ** 2 * np.eye(3)
    if miss @ np.linalg.solve(spread, miss) > _STILL_CHI2:
        return False
    equations.information[rows, rows] += H.T @ H / _STILL_M**2
    equations.gradient[rows] += H.T @ miss / _STILL_M**2
    return True
