"""Factors on poses: relative poses, gravity and priors.

A pose is perturbed in the map's frame: first a rotation about its own position, and then a
translation. Rotation Jacobians take the residual to be small, as is usual.
"""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import inverse, pose, skew, to_vector
from mr_slam_descriptors.numerics.normal_equations import Factors
from mr_slam_descriptors.numerics.rotations import exp_so3
from mr_slam_descriptors.numerics.tables import Table

_TILT_NOISE_RAD = 0.01  # of the odometry's gravity, loose because its errors are correlated


@dataclass(frozen=True)
class Edges(Table):
    """Measured poses between keyframes."""

    a: np.ndarray  # (N,)
    b: np.ndarray  # (N,)
    T_a_b: np.ndarray  # (N, 4, 4)
    covariances: np.ndarray  # (N, 6, 6): rotation and then translation, in b's frame


def whitening(covariances: np.ndarray) -> np.ndarray:
    """Return the matrices that give residuals of these covariances unit variance."""
    return np.linalg.inv(np.linalg.cholesky(covariances))


def retract(T_map_imu: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Apply perturbations (N, 6) to poses."""
    return pose(exp_so3(steps[:, :3]) @ T_map_imu[:, :3, :3], T_map_imu[:, :3, 3] + steps[:, 3:])


def edge_factors(
    edges: Edges, whitening: np.ndarray, T_map_imu: np.ndarray, blocks: np.ndarray
) -> Factors:
    """Linearise the edges. `blocks` gives the block of each pose."""
    T_map_a, T_map_b = T_map_imu[edges.a], T_map_imu[edges.b]
    T_expected_map = inverse(T_map_a @ edges.T_a_b)
    R_expected_map = T_expected_map[:, :3, :3]
    R_b_map = T_map_b[:, :3, :3].swapaxes(1, 2)
    jacobians = np.zeros((len(edges), 6, 12))
    jacobians[:, :3, 0:3], jacobians[:, :3, 6:9] = -R_b_map, R_b_map
    jacobians[:, 3:, 0:3] = R_expected_map @ skew(T_map_b[:, :3, 3] - T_map_a[:, :3, 3])
    jacobians[:, 3:, 3:6], jacobians[:, 3:, 9:12] = -R_expected_map, R_expected_map
    residuals = whitening @ to_vector(T_expected_map @ T_map_b)[:, :, None]
    variables = np.column_stack([blocks[edges.a], blocks[edges.b]])
    return Factors(variables, whitening @ jacobians, residuals[:, :, 0])


def gravity_factors(T_map_imu: np.ndarray, up_imu: np.ndarray, blocks: np.ndarray) -> Factors:
    """Hold each pose's `up_imu` to the map's z axis."""
    up_map = (T_map_imu[:, :3, :3] @ up_imu[:, :, None])[:, :, 0]
    jacobians = np.zeros((len(blocks), 2, 6))
    jacobians[:, :, :3] = -skew(up_map)[:, :2]
    return Factors(blocks[:, None], jacobians / _TILT_NOISE_RAD, up_map[:, :2] / _TILT_NOISE_RAD)


def prior_factors(errors: np.ndarray, deviations: np.ndarray, blocks: np.ndarray) -> Factors:
    """Hold `errors` (N, 6) to zero, with the same standard `deviations` (6,) for each."""
    jacobians = np.broadcast_to(np.diag(1 / deviations), (len(blocks), 6, 6))
    return Factors(blocks[:, None], jacobians, errors / deviations)
