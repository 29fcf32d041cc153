"""Analytic Jacobians against central differences.

Those of propagation, reprojection and re-anchoring alone are in the tests of their modules. A
Jacobian J that the filter applies to its covariance is checked through J P J'.
"""

from copy import deepcopy
from dataclasses import replace

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from mr_slam_descriptors.numerics.geometry import from_vector, inverse, pose, transform, unit
from mr_slam_descriptors.robot.odometry import alignment
from mr_slam_descriptors.robot.odometry.calibration_error import (
    CALIBRATION_TERMS,
    corrected_bearing,
    write_calibration_jacobian,
)
from mr_slam_descriptors.robot.odometry.inertial import BIAS, SIZE, ImuState, correct_poses
from mr_slam_descriptors.robot.odometry.initialiser import log_scale_jacobian, propagate_path
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame
from mr_slam_descriptors.robot.odometry.update import displacement_jacobian
from mr_slam_descriptors.robot.odometry.window import MAX_CLONES
from mr_slam_descriptors.sensors.measurements import ImuSample
from mr_slam_descriptors.simulation.motion import Flight, perfect_imu
from mr_slam_descriptors.simulation.sensing import simulated_rig

from scenes import error_between, filter_at, numerical_jacobian, random_pose, true_state

FLIGHT, RIG, PERIOD_NS = Flight(5), simulated_rig(1), 100_000_000


def corrected(poses, errors):
    poses = poses.copy()
    correct_poses(poses, errors.reshape(-1, 6))
    return poses


def pose_errors(poses, others):
    """Return the right-invariant errors, 6 for each pose, that correct `poses` to `others`."""
    states = [[ImuState(0, T, np.zeros(3)) for T in each] for each in (poses, others)]
    return np.concatenate([error_between(a, b)[:6] for a, b in zip(*states, strict=True)])


def imu_samples():
    stamps_ns, samples = np.arange(-(10**7), 15 * 10**8, 5 * 10**6), SampleBuffer()
    for stamp_ns, row in zip(
        stamps_ns.tolist(), perfect_imu(FLIGHT, stamps_ns * 1e-9), strict=True
    ):
        samples.append(ImuSample(stamp_ns, row[:3], row[3:]))
    return samples


def frame(stamp_ns):
    """Return a frame that observes track 0."""
    return TrackedFrame(stamp_ns, np.array([0]), np.array([[[0.0, 0.0, 1.0]]]), ())


def filter_with_clones(count):
    """Return a filter on the true path, one period after its last clone."""
    samples = imu_samples()
    filter_ = filter_at(RIG, true_state(FLIGHT, 0), np.eye(9), samples)
    for index in range(count):
        filter_.add_clone(frame(index * PERIOD_NS))
        filter_.predict(samples, (index + 1) * PERIOD_NS)
    return filter_


def random_covariance(size):
    root = np.random.default_rng(0).normal(size=(size, size)) / size**0.5
    return root @ root.T


def test_a_template_inverts_the_jacobian_of_its_patch_by_the_warp():
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(64, 64)), (0, 0), 2.5)
    image = cv2.normalize(texture, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
    centre, templates = np.array([[31.5, 31.5]]), alignment.empty_templates(1)
    alignment.make_templates(image, alignment.identity_warps(centre), templates, np.array([0]))
    offsets = (
        np.indices((alignment.SIDE_PX,) * 2)[::-1].reshape(2, -1) - (alignment.SIDE_PX - 1) / 2
    )

    def normalised_patch(warp):
        x, y = centre.T + warp[:2, None] + (np.eye(2) + warp[2:].reshape(2, 2).T) @ offsets
        patch = map_coordinates(image.astype(float), [y, x], order=1)
        return unit(patch - patch.mean())

    product = templates[0, 1:] @ numerical_jacobian(normalised_patch, 6)
    in_pixels = np.array([1, 1, 4, 4, 4, 4])  # about how far each parameter moves a texel
    product *= in_pixels[:, None] / in_pixels
    np.testing.assert_allclose(product, np.eye(6), atol=0.15)  # damping shortens the steps


def test_a_bearing_by_the_extrinsics_and_intrinsics():
    bearing = unit(np.array([0.5, -0.4, 1.0]))
    axis, analytic = unit(np.cross(bearing, [1.0, 2.0, 3.0])), np.empty(CALIBRATION_TERMS)
    observation = np.append(bearing, [0.3, 0.1, -0.2])
    write_calibration_jacobian(tuple(bearing), observation, tuple(axis), analytic)
    numerical = numerical_jacobian(
        lambda terms: axis @ corrected_bearing(observation, terms), CALIBRATION_TERMS
    )
    np.testing.assert_allclose(analytic, numerical[0], atol=1e-8)


def test_a_clone_by_the_time_offset():
    filter_ = filter_with_clones(1)
    filter_.covariance[:] = 0
    filter_.covariance[0, 0] = 1  # so the clone's covariance with the offset is its Jacobian
    filter_.add_clone(frame(PERIOD_NS))
    now_s = np.array([PERIOD_NS * 1e-9])
    numerical = numerical_jacobian(
        lambda offset_s: pose_errors(
            FLIGHT.T_world_imu(now_s), FLIGHT.T_world_imu(now_s + offset_s)
        ),
        1,
    )
    analytic = filter_.covariance[filter_.clone_rows, :1][-6:]
    np.testing.assert_allclose(analytic, numerical, atol=8e-3)  # the gyroscope is sampled


def test_the_zero_velocity_update_by_its_two_clones():
    rng = np.random.default_rng(0)
    poses = np.array([random_pose(rng), random_pose(rng)])

    def displacement(errors):
        before, after = corrected(poses, errors)[:, :3, 3]
        return after - before

    analytic = displacement_jacobian(poses[0, :3, 3], poses[1, :3, 3])
    np.testing.assert_allclose(analytic, numerical_jacobian(displacement, 12), atol=1e-8)


def test_the_initialisers_path_by_its_first_state():
    samples, start = imu_samples(), true_state(FLIGHT, 0)
    ends_ns = [3 * PERIOD_NS, 6 * PERIOD_NS, 9 * PERIOD_NS]
    intervals = [samples.between(end_ns - 3 * PERIOD_NS, end_ns) for end_ns in ends_ns]
    poses, analytic = propagate_path(start, intervals, ends_ns, RIG.imu_noise)

    def path_errors(error):
        moved, _ = propagate_path(start.corrected(error), intervals, ends_ns, RIG.imu_noise)
        return pose_errors(poses, moved)

    numerical = numerical_jacobian(path_errors, SIZE)[:, : BIAS.stop]
    np.testing.assert_allclose(analytic.reshape(-1, SIZE)[:, : BIAS.stop], numerical, atol=1e-3)


def test_the_initialisers_scale_by_its_poses():
    poses = FLIGHT.T_world_imu(np.arange(4.0))
    numerical = numerical_jacobian(
        lambda errors: np.log(np.linalg.norm(corrected(poses, errors)[:, :3, 3])), 24
    )
    np.testing.assert_allclose(log_scale_jacobian(poses[:, :3, 3]), numerical[0], atol=1e-8)


def test_the_noise_of_a_knock_by_its_additive_errors():
    filter_, sigmas = filter_with_clones(1), np.linspace(0.1, 0.9, 9)
    filter_.add_clone(frame(PERIOD_NS))
    state = filter_.state

    def clone_and_imu_errors(noise):
        T = state.T_odom_imu
        T = pose(from_vector(noise[:6])[:3, :3] @ T[:3, :3], T[:3, 3] + noise[3:6])
        error = error_between(state, replace(state, T_odom_imu=T, v_odom=state.v_odom + noise[6:]))
        return np.append(error[:6], error)

    filter_.covariance[:] = 0
    filter_.inflate_last_step(sigmas)
    J, start = numerical_jacobian(clone_and_imu_errors, 9), filter_.imu_rows.start - 6
    expected = J @ np.diag(sigmas**2) @ J.T
    np.testing.assert_allclose(filter_.covariance[start:, start:], expected, atol=1e-7)


def test_a_landmark_that_the_filter_re_anchors_by_the_whole_state():
    filter_, point = filter_with_clones(MAX_CLONES), np.array([0.2, -0.1, 0.25])
    filter_.add_landmarks(np.array([0]), np.array([0]), point[None])
    filter_.covariance = random_covariance(len(filter_.covariance))
    before = deepcopy(filter_)

    def re_anchored(error):
        poses = corrected(before.window.T_odom_imu, error[before.clone_rows])
        oldest, newest = poses[[0, -1]] @ RIG.cameras[0].T_imu_cam
        x, y, inverse_depth = point + error[-3:]
        p_cam = transform(inverse(newest) @ oldest, np.array([x, y, 1]) / inverse_depth)
        return np.array([p_cam[0], p_cam[1], 1]) / p_cam[2]

    filter_.add_clone(frame(MAX_CLONES * PERIOD_NS))
    J, P = numerical_jacobian(re_anchored, len(before.covariance)), before.covariance
    np.testing.assert_allclose(filter_.covariance[-3:, -3:], J @ P @ J.T, atol=1e-6)
    with_imu = filter_.covariance[-3:, filter_.imu_rows]
    np.testing.assert_allclose(with_imu, J @ P[:, before.imu_rows], atol=1e-6)


def test_the_recentred_state_by_the_state_before():
    filter_ = filter_with_clones(2)
    filter_.covariance = random_covariance(len(filter_.covariance))
    before = deepcopy(filter_)
    filter_.recentre()

    def recentred_errors(error):
        """Express the true state in the frame in which its IMU has no error of yaw or position."""
        state = before.state.corrected(error[before.imu_rows])
        poses = corrected(before.window.T_odom_imu, error[before.clone_rows])
        R = from_vector(np.array([0, 0, -error[before.imu_rows][2], 0, 0, 0]))[:3, :3]
        T_new_old = pose(R, -R @ state.T_odom_imu[:3, 3])
        state = replace(state, T_odom_imu=T_new_old @ state.T_odom_imu, v_odom=R @ state.v_odom)
        of_clones = pose_errors(filter_.window.T_odom_imu, T_new_old @ poses)
        of_calibration = error[: before.clone_rows.start]
        return np.concatenate([of_calibration, of_clones, error_between(filter_.state, state)])

    J = numerical_jacobian(recentred_errors, len(before.covariance))
    np.testing.assert_allclose(filter_.covariance, J @ before.covariance @ J.T, atol=1e-6)
