"""Decides by geometry whether two keyframes show the same place, and measures the pose between.

Both sides know gravity and their landmarks' ranges, so two matches propose a pose. A landmark is
placed far more sharply across its ray than along it, and the refinement weighs it so. It also
frees the scale, in which two monocular robots differ by a few percent.
"""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import (
    about_z,
    from_vector,
    inverse,
    pose,
    skew,
    transform,
)
from mr_slam_descriptors.numerics.robust import cauchy_weight
from mr_slam_descriptors.protocol.records import DESCRIPTOR_BITS
from mr_slam_descriptors.server.map.session import MapKeyframe

_MIN_MATCHES, _MIN_INLIERS = 7, 15
_MAX_GUIDED_PAIRS = 20_000  # bounds the memory where all descriptors are alike
_ROUGH_ERROR = 0.08  # of the range
_BEARING_ERROR_RAD = 0.002
_LEAST_RANGE_ERROR = 0.015
_SCALE_ERROR, _MAX_SCALE_ERROR = 0.05, 0.25
_MAX_TILT_RAD = np.radians(3)
_INLIER_CHI2 = 11.3  # 99% in three dimensions


@dataclass(frozen=True)
class Tolerance:
    """How unlike matched descriptors may be. The geometry must fit equally well under any."""

    share: float  # of the bits, to propose a pose
    guided_share: float  # once the pose predicts the match
    hypotheses: int
    alike_views: bool  # so a landmark is near the same spot of both images


STRICT = Tolerance(0.27, 0.35, 150, alike_views=False)
LOOSE = Tolerance(0.32, 0.42, 500, alike_views=True)  # for a place model's few candidates
_ALIKE_ELEVATION_RAD = 0.25


@dataclass(frozen=True)
class Overlap:
    """How keyframes a and b relate."""

    T_a_b: np.ndarray  # (4, 4), between the IMUs
    covariance: np.ndarray  # (6, 6): rotation, then translation, in b's frame
    support_a: np.ndarray  # (N, 3): the landmarks that both see, in a's frame
    track_ids: np.ndarray  # (N, 2): their tracks in a and in b


@dataclass(frozen=True)
class Proposal:
    """A rough pose between keyframes a and b, on which several matches agree."""

    T_a_b: np.ndarray  # (4, 4)
    i: np.ndarray  # (N,): those matches' rows in a
    j: np.ndarray  # (N,): and in b
    bits: np.ndarray  # (tracks of a, tracks of b): Hamming distances
    tolerance: Tolerance


def match(a: MapKeyframe, b: MapKeyframe, tolerance: Tolerance = STRICT) -> Proposal | None:
    bits = _hamming(a.tracks.codes, b.tracks.codes)
    unlike = (
        tolerance.alike_views
        and np.abs(_elevations(a)[:, None] - _elevations(b)) > _ALIKE_ELEVATION_RAD
    )
    i, j = _mutual_best(bits + DESCRIPTOR_BITS * unlike, tolerance.share * DESCRIPTOR_BITS)
    if len(i) < _MIN_MATCHES:
        return None
    T_a_b, agreeing = _propose(a, b, i, j, tolerance.hypotheses)
    return (
        Proposal(T_a_b, i[agreeing], j[agreeing], bits, tolerance)
        if agreeing.sum() >= _MIN_MATCHES
        else None
    )


def verify(a: MapKeyframe, b: MapKeyframe, proposal: Proposal) -> Overlap | None:
    fit, bits = _Registration(a, b, proposal.T_a_b), proposal.bits
    if fit.refine(proposal.i, proposal.j, (30.0, 10.0, 3.0, 1.0, 1.0)).sum() < _MIN_MATCHES:
        return None

    i, j = np.nonzero(bits <= proposal.tolerance.guided_share * DESCRIPTOR_BITS)
    closest = np.argsort(bits[i, j], kind="stable")[:_MAX_GUIDED_PAIRS]
    i, j = i[closest], j[closest]
    chi2 = np.full(bits.shape, np.inf)
    chi2[i, j] = fit.chi2(i, j)
    i, j = _mutual_best(chi2, 2 * _INLIER_CHI2)
    inliers = fit.refine(i, j, (1.0, 1.0))
    up_agreement = a.T_odom_imu[2, :3] @ fit.T_a_b[:3, :3] @ b.T_odom_imu[2, :3]
    plausible = up_agreement > np.cos(_MAX_TILT_RAD) and abs(fit.scale - 1) < _MAX_SCALE_ERROR
    if inliers.sum() < _MIN_INLIERS or not plausible:
        return None
    i, j = i[inliers], j[inliers]
    track_ids = np.column_stack([a.tracks.ids[i], b.tracks.ids[j]])
    return Overlap(fit.T_a_b, np.linalg.inv(fit.information)[:6, :6], a.p_imu[i], track_ids)


def _hamming(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    signs_a, signs_b = (np.unpackbits(codes, axis=1) - np.float32(0.5) for codes in (a, b))
    return signs_a.shape[1] / 2 - 2 * signs_a @ signs_b.T


def _elevations(keyframe: MapKeyframe) -> np.ndarray:
    """Of the tracks, above the horizon."""
    return np.arcsin(
        (keyframe.tracks.bearings @ (keyframe.T_odom_imu @ keyframe.T_imu_cam)[2, :3]).clip(-1, 1)
    )


def _mutual_best(costs: np.ndarray, most: float) -> tuple[np.ndarray, np.ndarray]:
    if not costs.size:
        return np.zeros(0, int), np.zeros(0, int)
    rows, best = np.arange(len(costs)), costs.argmin(axis=1)
    kept = (costs.argmin(axis=0)[best] == rows) & (costs[rows, best] <= most)
    return rows[kept], best[kept]


def _propose(
    a: MapKeyframe, b: MapKeyframe, i: np.ndarray, j: np.ndarray, hypotheses: int
) -> tuple[np.ndarray, np.ndarray]:
    """RANSAC over yaw and translation. Returns T_a_b and which matches roughly agree with it."""
    p_a, p_b = transform(a.T_odom_imu, a.p_imu[i]), transform(b.T_odom_imu, b.p_imu[j])
    # With horizontal positions as complex numbers, a yaw is a product.
    xy_a, xy_b, rise = p_a[:, :2] @ [1, 1j], p_b[:, :2] @ [1, 1j], p_a[:, 2] - p_b[:, 2]
    one, two = np.random.default_rng(0).integers(len(i), size=(2, hypotheses, 1))
    yaws = np.angle((xy_a[one] - xy_a[two]) * np.conj(xy_b[one] - xy_b[two]))
    shifts = (xy_a[one] + xy_a[two] - np.exp(1j * yaws) * (xy_b[one] + xy_b[two])) / 2
    rises = (rise[one] + rise[two]) / 2
    residuals_m = np.hypot(np.abs(xy_a - np.exp(1j * yaws) * xy_b - shifts), rise - rises)
    residuals = residuals_m / (_ROUGH_ERROR * a.tracks.ranges_m[i])
    best = np.minimum(residuals, 2.0).sum(axis=1).argmin()
    shift = np.concatenate([shifts[best].real, shifts[best].imag, rises[best]])
    T_odoma_odomb = pose(about_z(yaws[best, 0]), shift)
    return inverse(a.T_odom_imu) @ T_odoma_odomb @ b.T_odom_imu, residuals[best] < 2.0


def _covariances(keyframe: MapKeyframe) -> np.ndarray:
    rays = keyframe.p_imu - keyframe.T_imu_cam[:3, 3]
    along = rays[:, :, None] * rays[:, None, :]
    across = np.trace(along, axis1=1, axis2=2)[:, None, None] * np.eye(3)
    range_variances = (keyframe.tracks.range_errors**2 + _LEAST_RANGE_ERROR**2)[:, None, None]
    return range_variances * along + _BEARING_ERROR_RAD**2 * across


class _Registration:
    """Robust Gauss-Newton on p_a = T_a_b (scale * p_b)."""

    def __init__(self, a: MapKeyframe, b: MapKeyframe, T_a_b: np.ndarray) -> None:
        self.T_a_b, self.scale, self.information = T_a_b, 1.0, np.eye(7)
        self._p_a, self._p_b = a.p_imu, b.p_imu
        self._covariances_a, self._covariances_b = _covariances(a), _covariances(b)

    def chi2(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return self._residuals(i, j)[2]

    def refine(self, i: np.ndarray, j: np.ndarray, tolerances: tuple[float, ...]) -> np.ndarray:
        """One step per tolerance, which widens the Cauchy kernel. Returns the inliers."""
        p_b = self._p_b[j]
        identity = np.broadcast_to(np.eye(3), (len(j), 3, 3))
        for tolerance in tolerances:
            residuals, weights, chi2 = self._residuals(i, j)
            weights *= cauchy_weight(chi2[:, None, None] / (6 * tolerance))
            J = np.concatenate([-skew(self.scale * p_b), identity, p_b[:, :, None]], axis=2)
            weighted = (weights @ J).reshape(-1, 7).T
            self.information = weighted @ J.reshape(-1, 7) + np.diag([1.0] * 6 + [_SCALE_ERROR**-2])
            gradient = weighted @ residuals.ravel()
            gradient[6] += (1 - self.scale) * _SCALE_ERROR**-2
            step = np.linalg.solve(self.information, gradient)
            self.T_a_b = self.T_a_b @ from_vector(step[:6])
            self.scale += step[6]
        return self.chi2(i, j) < _INLIER_CHI2

    def _residuals(self, i: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In b's frame, with their inverse covariances and squared Mahalanobis lengths."""
        R = self.T_a_b[:3, :3]
        residuals = transform(inverse(self.T_a_b), self._p_a[i]) - self.scale * self._p_b[j]
        weights = np.linalg.inv(R.T @ self._covariances_a[i] @ R + self._covariances_b[j])
        return residuals, weights, np.einsum("ni,nij,nj->n", residuals, weights, residuals)
