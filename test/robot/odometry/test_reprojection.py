import numpy as np

from mr_slam_descriptors.numerics.geometry import inverse, transform, unit
from mr_slam_descriptors.robot.odometry.calibration_error import corrected_bearing
from mr_slam_descriptors.robot.odometry.inertial import correct_poses
from mr_slam_descriptors.robot.odometry.reprojection import (
    fit_points,
    move_anchor,
    rough_points,
    stack_jacobians,
)

from scenes import random_pose

RNG = np.random.default_rng(0)
CAMERAS = np.array([[random_pose(RNG, 0.2) for _ in range(2)] for _ in range(4)])
CALIBRATION = np.zeros((2, 9))
SKEWS = RNG.normal(size=(1, 4, 2, 3))  # the derivatives of the bearings by the readout time
POINT, ANCHORS = np.array([0.2, -0.1, 0.4]), np.array([2])


def moved(cameras, errors):
    cameras = cameras.copy()
    for camera in range(cameras.shape[1]):
        correct_poses(cameras[:, camera], errors.reshape(-1, 6))
    return cameras


def bearings(cameras, point):
    p_odom = transform(cameras[2, 0], np.array([*point[:2], 1]) / point[2])
    rays = unit(np.array([[[transform(inverse(T), p_odom) for T in pair] for pair in cameras]]))
    return np.concatenate([rays, SKEWS], axis=-1)


def test_triangulation_finds_the_point_despite_missing_observations():
    observed, points = bearings(CAMERAS, POINT), np.array([[0.0, 0.0, 0.1]])
    observed[0, 0] = observed[0, 3, 1] = np.nan
    residuals_rad, _ = fit_points(CAMERAS, CALIBRATION, observed, ANCHORS, points, 0, 5)
    np.testing.assert_allclose(points[0], POINT, atol=1e-9)
    assert residuals_rad[0] < 1e-9


def test_a_rough_point_is_exact_without_noise():
    points = rough_points(CAMERAS, bearings(CAMERAS, POINT), ANCHORS, 0)
    np.testing.assert_allclose(points[0], POINT, atol=1e-9)


def test_normal_equations_match_numerical_jacobians():
    def predict(error):
        """What is measured when the calibration, the poses and the point are off by `error`."""
        rays = bearings(moved(CAMERAS, error[18:42]), POINT + error[42:])
        for camera, terms in enumerate(error[:18].reshape(2, 9)):
            rays[0, :, camera, :3] = [corrected_bearing(ray, -terms) for ray in rays[0, :, camera]]
        return rays

    jacobian = np.column_stack(
        [(predict(d) - predict(-d)).ravel() / 2e-6 for d in 1e-6 * np.eye(45)]
    )
    error = np.random.default_rng(1).normal(0, 1e-6, 45)
    J, (U,), (W,) = stack_jacobians(
        CAMERAS, CALIBRATION, predict(error), ANCHORS, POINT[None], 0, np.array([3.0])
    )
    shared, coupling = J[:, :-1].T @ J, U.T @ W
    information = np.block([[shared[:, :-1], coupling[:, :-1].T], [coupling[:, :-1], U.T @ U]])
    np.testing.assert_allclose(information, 3 * jacobian.T @ jacobian, atol=1e-6)
    np.testing.assert_allclose([*shared[:, -1], *coupling[:, -1]], information @ error, atol=1e-9)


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
