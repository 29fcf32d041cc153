"""Analytic Jacobians against central differences. That of PnP is in the tests of tracking.

Rotation Jacobians take the residual to be small, so they are checked where it is zero.
"""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import from_vector, inverse, transform, unit
from mr_slam_descriptors.numerics.normal_equations import NormalEquations, cliques_of, plan_layout
from mr_slam_descriptors.numerics.rotations import exp_so3
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.lens import correct_bearings
from mr_slam_descriptors.server.map.tables import IMU, OBSERVATION
from mr_slam_descriptors.server.optimisation import pose_graph
from mr_slam_descriptors.server.optimisation.imu_factors import GRAVITY_MAP, ImuFactors
from mr_slam_descriptors.server.optimisation.odometry_factors import OdometryFactors
from mr_slam_descriptors.server.optimisation.pose_factors import (
    Edges,
    edge_factors,
    gravity_factors,
    prior_factors,
    retract,
    whitening,
)
from mr_slam_descriptors.server.optimisation.reprojection import (
    BEARING_NOISE_RAD,
    Cameras,
    Observations,
    add_schur_complement,
    measure_rays,
    triangulate,
)

from scenes import dense_jacobian, numerical_jacobian, random_pose

POSES = np.array([random_pose(np.random.default_rng(seed)) for seed in range(4)])
BLOCKS = np.arange(len(POSES))


def assert_jacobian(linearise, count):
    """`linearise` takes a step (count, 6), and returns the factors after it."""
    expected = numerical_jacobian(
        lambda d: linearise(d.reshape(-1, 6)).residuals.ravel(), 6 * count
    )
    assert np.abs(expected).max() > 0
    found = dense_jacobian(linearise(np.zeros((count, 6))), count)
    np.testing.assert_allclose(found, expected, atol=1e-7 * np.abs(expected).max())


def exact_edges(a, b):
    a, b, roots = np.array(a), np.array(b), np.random.default_rng(0).normal(size=(len(a), 6, 6))
    return Edges(a, b, inverse(POSES[a]) @ POSES[b], roots @ roots.swapaxes(1, 2) + np.eye(6))


def chain_of_poses():
    atlas = Atlas()
    session = atlas.sessions.append()
    session["external"], session["odometry_noise_scale"] = True, 1
    rows = atlas.keyframes.append(len(POSES))
    rows["T_map_imu"] = rows["T_odom_imu"] = POSES
    rows["parent"], rows["stamp_ns"], rows["by_odometry"] = BLOCKS - 1, BLOCKS * 4 * 10**8, True
    rows["T_parent_imu"][1:], rows["variances"] = inverse(POSES[:-1]) @ POSES[1:], (1e-4, 1e-3)
    return atlas


def test_relative_poses():
    edges = exact_edges([0, 1, 3], [1, 2, 0])
    edges.T_a_b[:, :3, 3] += 0.3
    weights = whitening(edges.covariances)
    assert_jacobian(lambda step: edge_factors(edges, weights, retract(POSES, step), BLOCKS), 4)


def test_gravity():
    up_imu = unit(np.random.default_rng(0).normal(size=(4, 3)))
    assert_jacobian(lambda step: gravity_factors(retract(POSES, step), up_imu, BLOCKS), 4)


def test_priors():
    assert_jacobian(lambda step: prior_factors(step + 0.1, np.arange(1.0, 7.0), BLOCKS), 4)


def test_odometry_and_its_errors():
    factors, sessions = OdometryFactors(chain_of_poses(), BLOCKS[1:], BLOCKS), np.full(4, 4)
    assert_jacobian(
        lambda step: factors.linearise(retract(POSES, step[:4]), BLOCKS, step[sessions], sessions),
        5,
    )


@pytest.mark.parametrize("term", range(4), ids=["scale", "per metre", "per radian", "per second"])
def test_each_error_of_the_odometry_explains_odometry_that_has_it(term):
    atlas, errors = chain_of_poses(), np.zeros((4, 6))
    errors[:, term], rows = 1e-4, atlas.keyframes.rows[1:]
    steps, up_imu = rows["T_parent_imu"], POSES[1:, 2, :3]
    turns_rad = (Rotation.from_matrix(steps[:, :3, :3]).as_rotvec() * up_imu).sum(axis=1)
    causes = np.column_stack([np.linalg.norm(steps[:, :3, 3], axis=1), turns_rad, np.full(3, 0.4)])
    # An error is what must be added to the odometry's step to get the true one.
    steps[:, :3, 3] *= 1 - errors[0, 0]
    steps[:, :3, :3] = steps[:, :3, :3] @ exp_so3(-up_imu * (causes @ errors[0, 1:4])[:, None])
    factors = OdometryFactors(atlas, BLOCKS[1:], BLOCKS)
    without, with_it = (factors.linearise(POSES, BLOCKS, e, BLOCKS) for e in (0 * errors, errors))
    assert np.abs(with_it.residuals).max() < 0.01 * np.abs(without.residuals).max()


def imu_rows(count):
    rows = np.zeros(count, IMU)
    rows["period_s"], rows["noise"] = 0.4, (2e-3, 2e-2, 2e-3, 3e-2)
    return rows


def test_the_imu():
    rng, imu, blocks = np.random.default_rng(0), imu_rows(3), np.arange(12).reshape(3, 4).T
    imu["motion"], v_map = rng.normal(size=(3, 3, 3)), rng.normal(size=(4, 3))
    imu["motion"][:, 0] = Rotation.from_matrix(
        (inverse(POSES[:-1]) @ POSES[1:])[:, :3, :3]
    ).as_rotvec()
    factors, biases = (
        ImuFactors(BLOCKS[:-1], BLOCKS[1:], imu, np.ones(3)),
        rng.normal(0, 0.01, (4, 6)),
    )

    def linearise(step):
        poses, velocities, changes = step.reshape(3, 4, 6)
        T_map_imu = retract(POSES, poses)
        return factors.linearise(T_map_imu, v_map + velocities[:, :3], biases + changes, blocks)

    assert_jacobian(linearise, 12)


def preintegrate(gyro, accel, period_s=0.4):
    """Integrate samples (N, 3), and return the rotation vector, the velocity and the position."""
    dt, R, v, p = period_s / len(gyro), np.eye(3), np.zeros(3), np.zeros(3)
    for half_turn, force in zip(exp_so3(gyro * dt / 2), accel, strict=True):
        gained = R @ half_turn @ force * dt
        R, v, p = R @ half_turn @ half_turn, v + gained, p + (v + gained / 2) * dt
    return np.array([Rotation.from_matrix(R).as_rotvec(), v, p])


@pytest.mark.parametrize("term", range(6))
def test_a_change_of_the_bias_acts_as_integrating_the_samples_again(term):
    gyro, bias = np.tile([0.3, -0.5, 0.8], (100, 1)), 1e-3 * np.eye(6)[term]
    accel = np.array([1.0, -2.0, 9.0]) @ exp_so3(gyro * 0.004 * (np.arange(100)[:, None] + 0.5))
    (turn, v, p), imu = preintegrate(gyro, accel), imu_rows(1)
    imu["motion"] = preintegrate(gyro + bias[:3], accel + bias[3:])
    poses = from_vector(np.array([np.zeros(6), [*turn, *p + GRAVITY_MAP * 0.4**2 / 2]]))
    v_map = np.array([np.zeros(3), v + GRAVITY_MAP * 0.4])
    factors = ImuFactors(np.array([0]), np.array([1]), imu, np.ones(1))
    without, with_it = (
        factors.linearise(poses, v_map, np.tile(each, (2, 1)), np.zeros((2, 3), int)).residuals
        for each in (0 * bias, bias)
    )
    assert np.linalg.norm(with_it) < 0.01 * np.linalg.norm(without)


class SmallBundle:
    """Four cameras see twelve points. The blocks are the poses, the extrinsics and the lens."""

    WIDTH, NOISE_RAD = 2.0, 2e-5

    def __init__(self):
        rng = np.random.default_rng(0)
        self.T_imu_cam = random_pose(rng, 0.3)
        T_map_cam = POSES[0] @ from_vector(rng.normal(0, [0.1] * 3 + [0.7] * 3, (4, 6)))
        self.T_map_imu = T_map_cam @ inverse(self.T_imu_cam)
        self.points = transform(POSES[0], rng.uniform((-3, -2, 4), (3, 2, 8), (12, 3)))
        p_cam = np.stack([transform(inverse(T), self.points) for T in T_map_cam], 1).reshape(-1, 3)
        rows = np.zeros(len(p_cam), OBSERVATION)
        rows["keyframe"], rows["range_m"] = np.tile(BLOCKS, 12), np.linalg.norm(p_cam, axis=1)
        rows["bearing"] = unit(rng.normal(unit(p_cam), self.NOISE_RAD))
        self.observations = Observations(rows, np.tile([30.0, 0, 30, 0], 12), 4 * np.arange(13))

    def cameras(self, step):
        T_map_imu = retract(self.T_map_imu, step[:4])
        blocks = np.column_stack([BLOCKS, np.full(4, 4), np.full(4, 5)])
        T_map_cam = T_map_imu @ self.T_imu_cam @ from_vector(step[4])
        return Cameras(T_map_imu, T_map_cam, np.tile(step[5], (4, 1)), blocks)

    def triangulated(self, step):
        """Return the cost with the points at their best, and what the Schur complement takes."""
        cameras, points, rays = self.cameras(step), self.points.copy(), np.empty((48, 3))
        for _ in range(3):
            measure_rays(cameras, self.observations, points, rays)
            widths, information = np.full(10, self.WIDTH), np.empty((12, 3, 3))
            cost = triangulate(cameras, self.observations, rays, points, information, widths)
        return cost, (cameras, self.observations, rays, points, self.WIDTH)

    def equations(self, step):
        equations = NormalEquations(layout := plan_layout(6, [cliques_of(np.arange(6)[None])]))
        add_schur_complement(
            *self.triangulated(step)[1], layout, equations.panels, equations.gradient
        )
        return equations


def test_the_schur_complement_has_the_gradient_of_the_robust_cost_with_the_points_at_their_best():
    bundle, at = SmallBundle(), np.random.default_rng(1).normal(0, 5e-4, (6, 6))
    expected = numerical_jacobian(lambda d: bundle.triangulated(at + d.reshape(6, 6))[0] / 2, 36)
    for found, block in zip(bundle.equations(at).gradient, expected.reshape(6, 6), strict=True):
        np.testing.assert_allclose(found, block, atol=0.01 * np.abs(block).max())


def test_the_schur_complement_gives_the_step_of_the_whole_numerical_jacobian():
    bundle, damping = SmallBundle(), 1e5
    (rows, range_weights, _), points = (
        bundle.observations,
        bundle.triangulated(np.zeros((6, 6)))[1][3],
    )

    def residuals(step):
        cameras = bundle.cameras(step[:36].reshape(6, 6))
        T_map_cam = cameras.T_map_cam[rows["keyframe"]]
        offsets = (points + step[36:].reshape(-1, 3)).repeat(4, axis=0) - T_map_cam[:, :3, 3]
        bearings = correct_bearings(rows["bearing"].astype(float), cameras.lens_errors[0])
        across = unit(offsets) - np.einsum("nij,nj->ni", T_map_cam[:, :3, :3], bearings)
        along = range_weights * np.log(np.linalg.norm(offsets, axis=1) / rows["range_m"])
        return np.append(across / BEARING_NOISE_RAD, along)

    jacobian = numerical_jacobian(residuals, 72)
    hessian = jacobian.T @ jacobian + np.diag(np.repeat([damping, 0], 36))
    expected = -np.linalg.solve(hessian, jacobian.T @ residuals(np.zeros(72)))[:36]
    step = bundle.equations(np.zeros((6, 6))).solve(damping).ravel()
    np.testing.assert_allclose(step, expected, atol=0.005 * np.abs(expected).max())


def test_the_pose_graph_moves_rigid_bodies_to_where_the_numerical_gradient_vanishes(monkeypatch):
    monkeypatch.setattr(pose_graph, "_CONVERGED", 1e-9)
    edges, bodies = exact_edges([0, 2, 3, 1], [1, 3, 0, 3]), np.array([0, 1, 1, 2])
    errors = np.random.default_rng(0).normal(0, [0.002] * 3 + [0.02] * 3, (4, 6))
    edges = replace(edges, T_a_b=edges.T_a_b @ from_vector(errors))
    weights = whitening(edges.covariances)

    def cost(T_new_old, step):
        level = np.pad(step.reshape(2, 4), ((1, 0), (2, 0)))  # yaw and translation of two bodies
        T_map_imu = (from_vector(level) @ T_new_old)[bodies] @ POSES
        return np.square(edge_factors(edges, weights, T_map_imu, BLOCKS).residuals).sum()

    def steepness(T_new_old):
        return np.linalg.norm(numerical_jacobian(lambda step: cost(T_new_old, step), 8))

    T_new_old, claimed = pose_graph._solve(chain_of_poses(), edges, bodies, fixed=0)
    np.testing.assert_allclose(T_new_old[0], np.eye(4), atol=1e-12)
    np.testing.assert_allclose(T_new_old[:, 2, 2], 1)
    assert claimed == pytest.approx(cost(T_new_old, np.zeros(8)))
    assert steepness(T_new_old) < 0.005 * steepness(np.tile(np.eye(4), (3, 1, 1)))
