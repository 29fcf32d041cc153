"""Tracks a keyframe against the map: matching by projection, and then robust PnP.

The residual of a match is a 3-vector in the map's frame. Across the ray it is the difference of
the bearings, and along it that of the log ranges. Its covariance includes the landmark's own.
"""

import math
from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.geometry import renormalised
from mr_slam_descriptors.numerics.robust import cauchy_weight
from mr_slam_descriptors.numerics.vectors import (
    Vector,
    cholesky,
    column,
    count_bits,
    cross,
    dot,
    norm,
    plus,
    rotate,
    scaled,
    solve_factored,
    solve_lower,
    store,
    turn,
    unit_axis,
    vector,
)
from mr_slam_descriptors.protocol.records import DESCRIPTOR_BITS
from mr_slam_descriptors.server.loops.local_map import FEATURES, LOCAL_MAP, Features, LocalMap
from mr_slam_descriptors.server.loops.tolerance import STRICT, Tolerance
from mr_slam_descriptors.server.map.tables import NONE

MIN_INLIERS = 15  # fewer would track through poorer views, but trust more chance matches

_BEARING_NOISE_RAD = 0.003  # it includes the offset between two detections of one corner
_SCALE_ERROR = 0.06  # the standard deviation of the scale between a robot's ranges and the map
_INLIER_CHI2 = 11.3  # 99% in three dimensions
_MIN_ROUGH_MATCHES = 6  # twice as many as fix a pose
_MAX_TRIES = 8  # tracks for one landmark; it bounds the cost of a keyframe whose tracks coincide
_LEAST_CHANCES = 60  # so that a few matches in a corner of the view prove little
_KERNEL_CHI2 = 4.0  # a match counts half at two standard deviations
# The slack is the part of the prediction's uncertainty that is added to each match's noise. It
# widens the robust kernel at first, and shrinks step by step, as in graduated non-convexity.
_SLACK_SHARES = np.array([1, 0.5, 0.25, 0.1, 0.03, 0])
# A descriptor holds for views within this angle, and for ranges within this factor.
_MAX_VIEW_CHANGE_RAD, _MAX_RANGE_FACTOR = 0.5, 1.6
_NEAR_RAD = 0.1  # the map covers a track if it expects a landmark within this angle of it


@dataclass(frozen=True)
class Tracked:
    """The result of tracking one keyframe against a local map."""

    T_map_cam: np.ndarray  # (4, 4)
    covariance: np.ndarray  # (6, 6): rotation about the camera, and translation, in map axes
    landmarks: np.ndarray  # (tracks,): the inlier of each track, or NONE
    covered: np.ndarray  # (tracks,) bool: the map expects landmarks around the track
    expected: np.ndarray  # the landmarks that should be in view
    conflicts: int  # tracks that lie just where a landmark does, but look different
    tolerance: Tolerance

    @property
    def inliers(self) -> int:
        return int(np.count_nonzero(self.landmarks != NONE))

    @property
    def chances(self) -> int:
        """The number of tracks that could have matched, which the inliers are measured against."""
        return max(int(self.covered.sum()), _LEAST_CHANCES if self.inliers >= MIN_INLIERS else 0)

    @property
    def support(self) -> float:
        """The inliers, less half the conflicts.

        A conflict counts only half, because a true revisit from another side has some too.
        """
        return self.inliers - self.conflicts / 2


def track(
    features: Features,
    local: LocalMap,
    T_map_cam: np.ndarray,
    deviations: np.ndarray,
    tolerance: Tolerance = STRICT,
) -> Tracked:
    """Refine a predicted pose, whose standard `deviations` are in rad and m.

    A wide search with close descriptors gives a first pose. A narrow search from there, with looser
    descriptors, refines it. A last search takes any descriptor, to count the conflicts.
    """
    refined, information = T_map_cam.copy(), np.diag(np.repeat(deviations**-2, 3))
    prior = T_map_cam, information.diagonal().copy()
    matches, _ = _match(
        features, local, T_map_cam, deviations[0], deviations[1], tolerance.rough_bits
    )
    if np.count_nonzero(matches != NONE) >= _MIN_ROUGH_MATCHES:
        _refine(features, local, matches, *prior, _SLACK_SHARES, refined, information)
        matches, _ = _match(features, local, refined, 0.0, 0.0, tolerance.guided_bits)
        _refine(features, local, matches, *prior, np.zeros(2), refined, information)
    matches, bits = _match(features, local, refined, 0.0, 0.0, DESCRIPTOR_BITS)
    conflicting = (matches != NONE) & (bits > tolerance.guided_bits)
    matches[conflicting] = NONE
    covered, expected = _coverage(features, local, refined)
    return Tracked(
        T_map_cam=renormalised(refined),
        covariance=np.linalg.inv(information),
        landmarks=np.append(local.landmarks, NONE)[matches],
        covered=covered | (matches != NONE),
        expected=local.landmarks[expected],
        conflicts=int(conflicting.sum()),
        tolerance=tolerance,
    )


def match_at(
    features: Features, local: LocalMap, T_map_cam: np.ndarray, max_bits: int
) -> np.ndarray:
    """Return the landmark that each track matches from a pose that is known well, or NONE."""
    matches, _ = _match(features, local, T_map_cam, 0.0, 0.0, max_bits)
    return np.append(local.landmarks, NONE)[matches]


@kernel_part
def descriptor_distance(local: LocalMap, landmark: int, descriptor: np.uint64) -> int:
    """Return the Hamming distance to the nearest of a landmark's descriptors."""
    bits = DESCRIPTOR_BITS
    for slot in range(local.descriptors.shape[1]):
        bits = min(bits, count_bits(local.descriptors[landmark, slot] ^ descriptor))
    return bits


@kernel_part
def _rays(features: Features, T_map_cam: np.ndarray) -> np.ndarray:
    """Return the tracks' rays in the map's frame, as the columns of an array (3, N)."""
    rays = np.empty((3, len(features.bearings)))
    for i in range(len(features.bearings)):
        store(rays[:, i], rotate(T_map_cam, vector(features.bearings[i])))
    return rays


@kernel_part
def _cosines(rays: np.ndarray, direction: Vector, cosines: np.ndarray) -> None:
    for i in range(len(cosines)):
        cosines[i] = (
            rays[0, i] * direction[0] + rays[1, i] * direction[1] + rays[2, i] * direction[2]
        )


@kernel_part
def _project(local: LocalMap, landmark: int, T_map_cam: np.ndarray) -> tuple[Vector, float]:
    """Return a landmark's direction from the camera, and its range."""
    offset = plus(vector(local.positions[landmark]), column(T_map_cam, 3), -1.0)
    range_m = max(norm(offset), 1e-3)
    return scaled(offset, 1 / range_m), range_m


@kernel_part
def _whitened_residual(
    features: Features,
    local: LocalMap,
    feature: int,
    landmark: int,
    T_map_cam: np.ndarray,
    slack_rad: float,
    slack_m: float,
    factor: np.ndarray,
) -> Vector:
    """Return a match's residual, and fill `factor` with the Cholesky factor of its covariance."""
    u, range_m = _project(local, landmark, T_map_cam)
    across = _BEARING_NOISE_RAD**2 + slack_rad**2 + (slack_m / range_m) ** 2
    along = features.range_errors[feature] ** 2 + _SCALE_ERROR**2
    for r in range(3):
        for c in range(r + 1):
            factor[r, c] = local.covariances[landmark, r, c] / range_m**2 + along * u[r] * u[c]
        factor[r, r] += across
    cholesky(factor, 3)
    residual = plus(u, rotate(T_map_cam, vector(features.bearings[feature])), -1.0)
    return solve_lower(factor, plus(residual, u, math.log(range_m / features.ranges_m[feature])))


@kernel(FEATURES, LOCAL_MAP, "f8[:, :]", "f8", "f8", "i8")
def _match(
    features: Features,
    local: LocalMap,
    T_map_cam: np.ndarray,
    slack_rad: float,
    slack_m: float,
    max_bits: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row of `local` that each track matches or NONE, and the Hamming distances.

    Each landmark takes its best track, and each track keeps the best landmark that took it.
    """
    count = len(features.bearings)
    matches, best_costs = np.full(count, NONE), np.full(count, np.inf)
    distances = np.zeros(count, np.int64)
    rays = _rays(features, T_map_cam)
    cosines = np.empty(count)
    factor = np.empty((3, 3))
    for landmark in range(len(local.landmarks)):
        u, range_m = _project(local, landmark, T_map_cam)
        if dot(u, column(T_map_cam, 2)) < 0:  # it is behind the camera
            continue
        # The search window is a cone around the landmark's direction.
        spread = local.covariances[landmark]
        across_m2 = spread[0, 0] + spread[1, 1] + spread[2, 2] - dot(u, rotate(spread, u))
        variance = _BEARING_NOISE_RAD**2 + slack_rad**2 + (slack_m**2 + across_m2) / range_m**2
        least_cosine = 1 - _INLIER_CHI2 * variance / 2
        _cosines(rays, u, cosines)
        best, best_cost, best_bits, tries = NONE, np.inf, 0, 0
        for feature in range(count):
            if cosines[feature] > least_cosine:
                bits = descriptor_distance(local, landmark, features.descriptors[feature])
                if features.landmarks[feature] == local.landmarks[landmark]:
                    bits = 0  # the track is known to follow this landmark
                if bits <= max_bits and (tries := tries + 1) <= _MAX_TRIES:
                    residual = _whitened_residual(
                        features, local, feature, landmark, T_map_cam, slack_rad, slack_m, factor
                    )
                    chi2 = dot(residual, residual)
                    if chi2 < _INLIER_CHI2 and bits + chi2 < best_cost:
                        best, best_cost, best_bits = feature, bits + chi2, bits
        if best != NONE and best_cost < best_costs[best]:
            matches[best] = landmark
            best_costs[best] = best_cost
            distances[best] = best_bits
    return matches, distances


@kernel(
    FEATURES, LOCAL_MAP, "i8[::1]", "f8[:, :]", "f8[::1]", "f8[::1]", "f8[:, ::1]", "f8[:, ::1]"
)
def _refine(
    features: Features,
    local: LocalMap,
    matches: np.ndarray,
    T_map_prior: np.ndarray,
    prior_weights: np.ndarray,
    slack_shares: np.ndarray,
    T_map_cam: np.ndarray,
    information: np.ndarray,
) -> None:
    """Refine `T_map_cam` in place by Gauss-Newton, and fill its `information`.

    There is one step for each of `slack_shares`, which add that share of the prior's standard
    deviations to the noise of every match.
    """
    factor, jacobian, step = np.empty((3, 3)), np.empty((6, 3)), np.empty(6)
    for share in slack_shares:
        slack_rad = share * prior_weights[0] ** -0.5
        slack_m = share * prior_weights[3] ** -0.5
        hessian = np.diag(prior_weights)
        turned = (0.0, 0.0, 0.0)  # the small rotation from the prior to the present pose
        for k in range(3):
            turned = plus(turned, cross(column(T_map_prior, k), column(T_map_cam, k)), 0.5)
        # `step` holds the gradient until the equations are solved.
        store(step, scaled(turned, prior_weights[0]))
        moved = plus(column(T_map_cam, 3), column(T_map_prior, 3), -1.0)
        store(step[3:], scaled(moved, prior_weights[3]))
        for feature, landmark in enumerate(matches):
            if landmark == NONE:
                continue
            residual = _whitened_residual(
                features, local, feature, landmark, T_map_cam, slack_rad, slack_m, factor
            )
            weight = cauchy_weight(dot(residual, residual) / _KERNEL_CHI2)
            u, range_m = _project(local, landmark, T_map_cam)
            for k in range(3):
                axis = unit_axis(k)
                store(jacobian[k], solve_lower(factor, cross(u, axis)))
                store(jacobian[3 + k], solve_lower(factor, scaled(axis, -1 / range_m)))
            for r in range(6):
                step[r] += weight * dot(vector(jacobian[r]), residual)
                for c in range(6):
                    hessian[r, c] += weight * dot(vector(jacobian[r]), vector(jacobian[c]))
        for r in range(6):
            for c in range(6):
                information[r, c] = hessian[r, c]
        cholesky(hessian, 6)
        solve_factored(hessian, step, 6)
        for k in range(3):
            store(T_map_cam[:, k], turn(scaled(vector(step), -1.0), column(T_map_cam, k)))
            T_map_cam[k, 3] -= step[3 + k]


@kernel(FEATURES, LOCAL_MAP, "f8[:, :]")
def _coverage(
    features: Features, local: LocalMap, T_map_cam: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return which tracks the map covers, and which landmarks should be in view.

    The server does not know a camera's field of view, so it takes the surroundings of the tracks.
    """
    covered = np.zeros(len(features.bearings), np.bool_)
    expected = np.zeros(len(local.landmarks), np.bool_)
    rays, cosines = _rays(features, T_map_cam), np.empty(len(covered))
    for landmark in range(len(expected)):
        u, range_m = _project(local, landmark, T_map_cam)
        recognisable = False
        for view in local.views[landmark]:
            length_m = norm(vector(view))
            recognisable |= (
                dot(vector(view), u) > length_m * math.cos(_MAX_VIEW_CHANGE_RAD)
                and max(range_m / length_m, length_m / range_m) < _MAX_RANGE_FACTOR
            )
        if recognisable and dot(u, column(T_map_cam, 2)) > 0:
            _cosines(rays, u, cosines)
            for feature in range(len(covered)):
                if cosines[feature] > math.cos(_NEAR_RAD):
                    covered[feature] = expected[landmark] = True
    return covered, expected
