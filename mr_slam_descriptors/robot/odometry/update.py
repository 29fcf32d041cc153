"""The filter's measurement update: MSCKF tracks, SLAM landmarks and the zero-velocity update."""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import skew
from mr_slam_descriptors.numerics.robust import cauchy_weight
from mr_slam_descriptors.robot.odometry.filter import Filter, NormalEquations
from mr_slam_descriptors.robot.odometry.window import MAX_CLONES, LandmarkFit

# Two observations leave a single constraint, which is too little to reveal an outlier.
_MIN_OBSERVATIONS = 3
# Landmarks in the state limit drift beyond the window, but each adds three rows to every solve.
_MAX_LANDMARKS = 30
# A track becomes a landmark once it has lasted this long and its depth is known to this share.
# Looser bounds fill the state sooner, but with landmarks that are linearised at a worse point.
_MIN_LANDMARK_OBSERVATIONS = 5
_MAX_LANDMARK_DEPTH_ERROR = 0.2
# This quantile of the residuals is typical. It is below the median, because a passing vehicle may
# hold most of the landmarks.
_TYPICAL_QUANTILE = 0.3
# That of fewer residuals says more about single tracks than about the state.
_MIN_TRACKS_FOR_QUANTILE = 8
# The Cauchy kernel's width is this multiple of the typical residual, and at most this many sigmas.
# A wider kernel recovers from a worse prediction, but lets more outliers in.
_WIDTH_IN_TYPICAL, _MAX_WIDTH_SIGMAS = 1.5, 6
# A track beyond this many kernel widths is dropped. Its weight there is down to a fifth.
_OUTLIER_WIDTHS = 2.0
# Noise can make a distant landmark's inverse depth negative, but not by this many sigmas.
_BEHIND_CAMERA_SIGMAS = 3
# A typical residual above this means that the prediction is wrong. A lower bound reacts to milder
# knocks, but also to blur.
_LARGE_RESIDUAL_SIGMAS = 2.5
# Large residuals are expected of an uncertain prediction, so the correction must also be this
# surprising.
_MAX_SURPRISE = 5.0
# An update may wait for the next clone below this typical residual. More saves time, but lets the
# pose drift further between updates.
_CAN_WAIT_SIGMAS = 1.5
_MAX_WAITING_DENSITY = 0.05  # with a noisier accelerometer, waiting biases the scale
# A knock can exceed the IMU's range. It is taken to add this much error, in rad, m and m/s.
_KNOCK_SIGMAS = np.repeat([0.01, 0.05, 0.5], 3)
# How far a stationary robot moves between two clones. Less holds it firmer, but denies vibration.
_ZERO_VELOCITY_SIGMA_M = 0.0005
# The chi-squared test allows for more motion than that, so that it rejects only clear movement.
_ZERO_VELOCITY_GATE_SIGMA_M = 4 * _ZERO_VELOCITY_SIGMA_M
_ZERO_VELOCITY_CHI2 = 16.0  # about the 99.9% quantile with three degrees of freedom


@dataclass(frozen=True)
class UpdateResult:
    """How well the measurements of one update agreed with the state."""

    ids: np.ndarray  # (N,): the tracks that were tried
    inliers: np.ndarray  # (N,) bool
    large_residuals: bool  # most tracks were far from where the IMU predicted them
    zero_velocity: bool  # a zero-velocity update was applied
    motion_denied: bool  # the images stand still, and nothing but the IMU says that the robot moves
    tracks: int  # that the two newest clones share


def can_wait(filter_: Filter) -> bool:
    """Tell whether the landmarks are where the IMU expects them, so that the update can wait.

    It then serves two clones for the cost of one.
    """
    if filter_.noise_estimator.noise.accelerometer_noise_density > _MAX_WAITING_DENSITY:
        return False
    _, fit = filter_.observe_landmarks()
    return 0 < _typical_residual_rad(fit) < _CAN_WAIT_SIGMAS * filter_.window.noise_rad


def update(
    filter_: Filter,
    stationary_since_ns: int | None,
    at_rest: bool = False,
    use_all_tracks: bool = False,
) -> UpdateResult:
    """Correct the filter with its landmarks and with the MSCKF tracks that are due.

    A filter that has just started sets `use_all_tracks`, so as not to wait for tracks to end.
    """
    window, noise_rad = filter_.window, filter_.window.noise_rad
    large_rad = _LARGE_RESIDUAL_SIGMAS * noise_rad
    slam_rows, slam_fit = filter_.observe_landmarks()
    track_rows, track_fit, track_weights = _select_tracks(filter_, slam_rows, use_all_tracks)
    rows = np.concatenate([slam_rows, track_rows])
    fit = LandmarkFit.joined([slam_fit, track_fit])
    weights = np.concatenate([_robust_weights(slam_fit, noise_rad), track_weights])
    window.first_unused[rows] = len(window.clones)

    equations = filter_.normal_equations(fit, weights, at_rest)
    zero_velocity = None
    if stationary_since_ns is not None:
        zero_velocity = _add_zero_velocity(filter_, stationary_since_ns, equations)
    posterior = filter_.solve(equations)
    far_from_landmarks = _typical_residual_rad(slam_fit) > large_rad
    large_residuals = posterior.surprise > _MAX_SURPRISE and (
        far_from_landmarks or _typical_residual_rad(fit) > large_rad
    )
    if large_residuals and far_from_landmarks:
        filter_.inflate_last_step(_KNOCK_SIGMAS)
        posterior = filter_.solve(equations)
    filter_.apply(posterior, measure_noise=not use_all_tracks)
    return UpdateResult(
        ids=window.ids[rows],
        inliers=weights > 0,
        large_residuals=large_residuals,
        zero_velocity=bool(zero_velocity),
        motion_denied=zero_velocity is False and len(slam_rows) < _MIN_TRACKS_FOR_QUANTILE,
        tracks=int(window.observed[:, -2:].all(axis=1).sum()),
    )


def _select_tracks(
    filter_: Filter, slam_rows: np.ndarray, use_all_tracks: bool
) -> tuple[np.ndarray, LandmarkFit, np.ndarray]:
    """Promote the best tracks to landmarks, and return them followed by the MSCKF tracks.

    An MSCKF track is due when it has ended, or when its oldest observation is about to leave the
    window. The results are the tracks' rows in the window, their fit and their weights.
    """
    window = filter_.window
    unused = window.observed & (np.arange(len(window.clones)) >= window.first_unused[:, None])
    unused[slam_rows] = False
    observations, alive = unused.sum(axis=1), unused[:, -1]
    due = (observations >= _MIN_OBSERVATIONS) & (
        ~alive | (observations >= MAX_CLONES - 1) | use_all_tracks
    )
    room = _MAX_LANDMARKS - len(slam_rows)
    eligible = alive & (observations >= _MIN_LANDMARK_OBSERVATIONS) & (room > 0)
    rows = np.flatnonzero(due | eligible)

    fit = window.triangulate(window.unused_bearings(rows))
    weights = _robust_weights(fit, window.noise_rad)
    well_constrained = fit.inverse_depth_sigmas < _MAX_LANDMARK_DEPTH_ERROR * fit.points[:, 2]
    promoted = np.flatnonzero(eligible[rows] & well_constrained & (weights > 0))
    promoted = promoted[np.argsort(fit.residuals_rad[promoted])][:room]
    filter_.add_landmarks(window.ids[rows[promoted]], fit.anchors[promoted], fit.points[promoted])
    due[rows[promoted]] = False
    taken = np.concatenate([promoted, np.flatnonzero(due[rows])])
    return rows[taken], fit.subset(taken), weights[taken]


def _robust_weights(fit: LandmarkFit, noise_rad: float) -> np.ndarray:
    """Return each track's Cauchy weight, or zero for an outlier.

    The kernel widens with the typical residual, so that a poor prediction cannot reject them all.
    """
    width_rad = max(noise_rad, _WIDTH_IN_TYPICAL * _typical_residual_rad(fit))
    width_rad = min(_MAX_WIDTH_SIGMAS * noise_rad, width_rad)
    in_front = fit.points[:, 2] > -_BEHIND_CAMERA_SIGMAS * fit.inverse_depth_sigmas
    inlier = in_front & (fit.residuals_rad < _OUTLIER_WIDTHS * width_rad)
    return np.where(inlier, cauchy_weight((fit.residuals_rad / width_rad) ** 2), 0.0)


def _typical_residual_rad(fit: LandmarkFit) -> float:
    """Return the typical residual, or zero for too few tracks."""
    count = len(fit.residuals_rad)
    if count < _MIN_TRACKS_FOR_QUANTILE:
        return 0.0
    return float(np.sort(fit.residuals_rad)[int(count * _TYPICAL_QUANTILE)])


def displacement_jacobian(p_before: np.ndarray, p_after: np.ndarray) -> np.ndarray:
    """Return the Jacobian (3, 12) of `p_after - p_before` by the errors of the two clones."""
    return np.hstack([skew(p_before), -np.eye(3), -skew(p_after), np.eye(3)])


def _add_zero_velocity(filter_: Filter, since_ns: int, equations: NormalEquations) -> bool | None:
    """Add a zero-velocity update (ZUPT) to `equations`, and return whether it was accepted.

    It says that two consecutive clones are at the same position. They are taken from the middle of
    the stationary span, whose ends may hide a gentle start or stop. A chi-squared test rejects it
    when the filter knows that the robot moves, as it may in front of a distant scene. Return
    None if the span is too short to try.
    """
    clones = filter_.window.clones
    span = [index for index, clone in enumerate(clones) if clone.stamp_ns >= since_ns]
    if len(span) < 2:
        return None
    first = span[len(span) // 2 - 1]
    p_before, p_after = filter_.window.T_odom_imu[first : first + 2, :3, 3]
    H, residual = displacement_jacobian(p_before, p_after), p_before - p_after
    start = filter_.clone_rows.start + 6 * first
    rows = slice(start, start + 12)
    S = H @ filter_.covariance[rows, rows] @ H.T + _ZERO_VELOCITY_GATE_SIGMA_M**2 * np.eye(3)
    if residual @ np.linalg.solve(S, residual) > _ZERO_VELOCITY_CHI2:
        return False
    equations.information[rows, rows] += H.T @ H / _ZERO_VELOCITY_SIGMA_M**2
    equations.gradient[rows] += H.T @ residual / _ZERO_VELOCITY_SIGMA_M**2
    return True
