"""Proposes a keyframe's pose among some landmarks, from descriptors alone.

Both sides know gravity and ranges, so two matches give a yaw and a translation for RANSAC.
"""

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel
from mr_slam_descriptors.numerics.geometry import about_z, pose, transform, unit
from mr_slam_descriptors.protocol.records import DESCRIPTOR_BITS
from mr_slam_descriptors.server.loops.local_map import LOCAL_MAP, Features, LocalMap
from mr_slam_descriptors.server.loops.tolerance import Tolerance
from mr_slam_descriptors.server.loops.tracking import descriptor_distance

_MIN_MATCHES = 7  # fewer would propose more poses by chance, and each costs a round of tracking
_ROUGH_ERROR = 0.16  # of the range: a match that is further off disagrees with a pose
_ALIKE_ELEVATION_RAD = 0.25  # a tighter limit rejects more wrong matches, but needs a closer view


def propose_pose(
    features: Features, T_level_cam: np.ndarray, local: LocalMap, tolerance: Tolerance
) -> np.ndarray | None:
    """Return a rough T_map_cam, given the camera's pose in any frame that has z up."""
    if min(len(local.landmarks), len(features.bearings)) < _MIN_MATCHES:
        return None
    bits = _hamming_distances(features.descriptors, local)
    if tolerance.alike_views:
        heights = (features.bearings @ T_level_cam[2, :3])[:, None] - unit(local.views[:, 0])[:, 2]
        bits[np.abs(heights) > _ALIKE_ELEVATION_RAD] = DESCRIPTOR_BITS
    rows, best = np.arange(len(bits)), bits.argmin(axis=1)
    mutual = (bits.argmin(axis=0)[best] == rows) & (bits[rows, best] <= tolerance.rough_bits)
    if mutual.sum() < _MIN_MATCHES:
        return None
    ranges_m = features.ranges_m[mutual]
    p_level = transform(T_level_cam, features.bearings[mutual] * ranges_m[:, None])
    T_map_level = _ransac(
        local.positions[best[mutual]], p_level, ranges_m, tolerance.ransac_samples
    )
    return None if T_map_level is None else T_map_level @ T_level_cam


@kernel("u8[::1]", LOCAL_MAP)
def _hamming_distances(descriptors: np.ndarray, local: LocalMap) -> np.ndarray:
    bits = np.empty((len(descriptors), len(local.landmarks)), np.uint8)
    for feature, descriptor in enumerate(descriptors):
        for landmark in range(len(local.landmarks)):
            bits[feature, landmark] = descriptor_distance(local, landmark, descriptor)
    return bits


def _ransac(
    p_a: np.ndarray, p_b: np.ndarray, ranges_m: np.ndarray, samples: int
) -> np.ndarray | None:
    """Return the T_a_b of yaw and translation that the most pairs of points agree with."""
    # With horizontal positions as complex numbers, a rotation about z is a product.
    xy_a = p_a[:, :2] @ [1, 1j]
    xy_b = p_b[:, :2] @ [1, 1j]
    rises = p_a[:, 2] - p_b[:, 2]
    # The samples are rows and the matches are columns. The seed is fixed, so that results repeat.
    one, two = np.random.default_rng(0).integers(len(p_a), size=(2, samples, 1))
    turns = np.exp(1j * np.angle((xy_a[one] - xy_a[two]) * np.conj(xy_b[one] - xy_b[two])))
    shifts = (xy_a[one] + xy_a[two] - turns * (xy_b[one] + xy_b[two])) / 2
    residuals_m = np.hypot(
        np.abs(xy_a - turns * xy_b - shifts), rises - (rises[one] + rises[two]) / 2
    )
    costs = np.minimum(residuals_m / (_ROUGH_ERROR * ranges_m), 1.0)
    agreeing = costs[costs.sum(axis=1).argmin()] < 1
    if agreeing.sum() < _MIN_MATCHES:
        return None
    # Fit the best sample's inliers by weighted least squares.
    xy_a, xy_b, weights = xy_a[agreeing], xy_b[agreeing], ranges_m[agreeing] ** -2
    centre_a = np.average(xy_a, weights=weights)
    centre_b = np.average(xy_b, weights=weights)
    yaw_rad = np.angle((weights * (xy_a - centre_a) * np.conj(xy_b - centre_b)).sum())
    shift = centre_a - np.exp(1j * yaw_rad) * centre_b
    rise_m = np.average(rises[agreeing], weights=weights)
    return pose(about_z(yaw_rad), np.array([shift.real, shift.imag, rise_m]))
