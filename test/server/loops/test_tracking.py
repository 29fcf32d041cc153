"""Matching by projection and PnP, on a made-up view with a known pose."""

import numpy as np
import pytest

from mr_slam_descriptors.numerics.geometry import inverse, to_vector, transform, unit
from mr_slam_descriptors.server.loops import tracking
from mr_slam_descriptors.server.loops.local_map import Features, LocalMap
from mr_slam_descriptors.server.map.tables import NONE
from mr_slam_descriptors.server.optimisation.pose_factors import retract

from scenes import numerical_jacobian, random_pose

COUNT, RANGE_ERROR, DEVIATIONS = 80, 0.02, np.array([0.02, 0.1])
T_MAP_CAM = random_pose(np.random.default_rng(0))


def view(rng):
    """Return exact tracks, and the landmarks that they show."""
    p_cam = rng.uniform((-3, -2, 4), (3, 2, 9), (COUNT, 3))
    descriptors, p_map = (
        rng.integers(2**64, size=COUNT, dtype=np.uint64),
        transform(T_MAP_CAM, p_cam),
    )
    ranges_m, roots = np.linalg.norm(p_cam, axis=1), rng.normal(0, 0.005, (COUNT, 3, 3))
    features = Features(
        unit(p_cam), ranges_m, np.full(COUNT, RANGE_ERROR), descriptors, np.full(COUNT, NONE)
    )
    views = (p_map - T_MAP_CAM[:3, 3])[:, None].repeat(4, axis=1)
    covariances = roots @ roots.swapaxes(1, 2)
    return features, LocalMap(
        np.arange(COUNT), p_map, covariances, descriptors[:, None].repeat(4, axis=1), views
    )


def moved(step):
    return retract(T_MAP_CAM[None], np.reshape(step, (1, 6)))[0]


def test_the_information_of_pnp_is_that_of_the_numerical_jacobian():
    features, local = view(np.random.default_rng(1))

    def residuals(step):
        T_map_cam = moved(step)
        offsets = local.positions - T_map_cam[:3, 3]
        along = np.log(np.linalg.norm(offsets, axis=1) / features.ranges_m)[:, None]
        return (unit(offsets) * (1 + along) - features.bearings @ T_map_cam[:3, :3].T).ravel()

    rays = features.bearings @ T_MAP_CAM[:3, :3].T
    covariances = local.covariances / features.ranges_m[:, None, None] ** 2
    covariances += tracking._BEARING_NOISE_RAD**2 * np.eye(3)
    covariances += (RANGE_ERROR**2 + tracking._SCALE_ERROR**2) * rays[:, :, None] * rays[:, None]
    jacobians = numerical_jacobian(residuals, 6).reshape(COUNT, 3, 6)
    expected = (jacobians.swapaxes(1, 2) @ np.linalg.solve(covariances, jacobians)).sum(axis=0)
    expected += np.diag(np.repeat(DEVIATIONS**-2, 3))

    tracked = tracking.track(features, local, T_MAP_CAM, DEVIATIONS)
    assert tracked.inliers == COUNT
    np.testing.assert_allclose(np.linalg.inv(tracked.covariance), expected, rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_pose_is_found_from_a_rough_prediction_despite_outliers(seed):
    features, local = view(rng := np.random.default_rng(seed))
    features.bearings[:20] = unit(
        features.bearings[:20] + rng.uniform(0.02, 0.05, (20, 3)) * [1, 1, 0]
    )
    predicted = moved(rng.choice([-1, 1], 6) * np.repeat(DEVIATIONS, 3))
    tracked = tracking.track(features, local, predicted, DEVIATIONS)
    assert tracked.landmarks[20:].tolist() == list(range(20, COUNT))
    assert (tracked.landmarks[:20] == NONE).all()
    assert (
        np.abs(to_vector(inverse(T_MAP_CAM) @ tracked.T_map_cam)).max() < 0.004
    )  # the prior pulls


def test_landmarks_in_the_right_places_with_other_descriptors_count_against_a_pose():
    features, local = view(np.random.default_rng(0))
    strange = features._replace(descriptors=~features.descriptors)
    tracked = tracking.track(strange, local, T_MAP_CAM, DEVIATIONS)
    assert (tracked.inliers, tracked.chances, len(tracked.expected)) == (0, COUNT, COUNT)
