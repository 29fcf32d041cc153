import numpy as np

from mr_slam_descriptors.geometry import inverse, transform, unit
from mr_slam_descriptors.odometry.inertial import correct_poses
from mr_slam_descriptors.odometry.reprojection import add_information, fit_points, move_anchor

from scenes import random_pose

RNG = np.random.default_rng(0)
CAMERAS = np.array([[random_pose(RNG, 0.2) for _ in range(2)] for _ in range(4)])
POINT, ANCHORS = np.array([0.2, -0.1, 0.4]), np.array([2])


def moved(cameras, errors):
    cameras = cameras.copy()
    for camera in range(cameras.shape[1]):
        correct_poses(cameras[:, camera], errors.reshape(-1, 6))
    return cameras


def bearings(cameras, point):
    p_odom = transform(cameras[2, 0], np.array([*point[:2], 1]) / point[2])
    return unit(np.array([[[transform(inverse(T), p_odom) for T in pair] for pair in cameras]]))


def normal_equations(observed, place):
    information, gradient = np.zeros((27, 27)), np.zeros(27)
    weights, places = np.array([3.0]), np.array([place])
    add_information(
        CAMERAS, observed, ANCHORS, POINT[None], 0, weights, places, information, gradient
    )
    return information, gradient


def test_triangulation_finds_the_point_despite_missing_views():
    observed, points = bearings(CAMERAS, POINT), np.array([[0.0, 0.0, 0.1]])
    observed[0, 0] = observed[0, 3, 1] = np.nan
    errors_rad, _ = fit_points(CAMERAS, observed, ANCHORS, points, 0, 5)
    np.testing.assert_allclose(points[0], POINT, atol=1e-9)
    assert errors_rad[0] < 1e-9


def test_normal_equations_match_numerical_jacobians():
    def predict(error):
        return bearings(moved(CAMERAS, error[:24]), POINT + error[24:])

    J = np.column_stack([(predict(d) - predict(-d)).ravel() / 2e-6 for d in 1e-6 * np.eye(27)])
    error = np.random.default_rng(1).normal(0, 1e-6, 27)
    information, gradient = normal_equations(predict(error), place=24)
    np.testing.assert_allclose(information, 3 * J.T @ J, atol=1e-6)
    np.testing.assert_allclose(gradient, information @ error, atol=1e-9)


def test_eliminating_a_landmark_is_the_schur_complement():
    observed = bearings(moved(CAMERAS, np.random.default_rng(2).normal(0, 1e-3, 24)), POINT)
    (full, pull), (reduced, gradient) = (normal_equations(observed, place) for place in (24, -1))
    gain = full[:24, 24:] @ np.linalg.inv(full[24:, 24:])
    np.testing.assert_allclose(reduced[:24, :24], full[:24, :24] - gain @ full[24:, :24], atol=1e-9)
    np.testing.assert_allclose(gradient[:24], pull[:24] - gain @ pull[24:], atol=1e-12)


def test_moving_the_anchor_keeps_the_point_and_knows_its_derivative():
    def restate(error):
        (old,), (new,) = moved(CAMERAS[:2, :1], error[3:])
        points = POINT[None] + error[:3]
        return move_anchor(old, new, points)[0], points[0]

    jacobian, point = restate(np.zeros(15))
    before, after = (np.array([*p[:2], 1]) / p[2] for p in (POINT, point))
    np.testing.assert_allclose(transform(CAMERAS[1, 0], after), transform(CAMERAS[0, 0], before))
    numerical = np.column_stack([(restate(d)[1] - point) / 1e-7 for d in 1e-7 * np.eye(15)])
    np.testing.assert_allclose(np.hstack([jacobian, -jacobian[:, 3:]]), numerical, atol=1e-5)
