"""Rigid poses as 4x4 matrices. `T_a_b` maps points in b to a. World frames have z up."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.rotations import exp_so3, log_so3

GRAVITY_M_S2 = 9.81


@dataclass(frozen=True)
class Trajectory:
    stamps_ns: np.ndarray  # (N,), rising
    poses: np.ndarray  # (N, 4, 4)


def pose(R: np.ndarray, p: np.ndarray) -> np.ndarray:
    """One pose or a stack of them, from rotations (..., 3, 3) and positions (..., 3)."""
    T = np.zeros((*R.shape[:-2], 4, 4))
    T[..., :3, :3], T[..., :3, 3], T[..., 3, 3] = R, p, 1.0
    return T


def inverse(T_a_b: np.ndarray) -> np.ndarray:
    R_b_a = T_a_b[..., :3, :3].swapaxes(-1, -2)
    return pose(R_b_a, -(R_b_a @ T_a_b[..., :3, 3:])[..., 0])


def transform(T_a_b: np.ndarray, p_b: np.ndarray) -> np.ndarray:
    return p_b @ T_a_b[:3, :3].T + T_a_b[:3, 3]


def to_row(T: np.ndarray) -> np.ndarray:
    """x y z qx qy qz qw, as in TUM files and ROS messages."""
    return np.concatenate([T[..., :3, 3], Rotation.from_matrix(T[..., :3, :3]).as_quat()], axis=-1)


def from_row(row: np.ndarray) -> np.ndarray:
    return pose(Rotation.from_quat(row[..., 3:]).as_matrix(), row[..., :3])


def to_vector(T: np.ndarray) -> np.ndarray:
    """Return a pose's rotation vector, followed by its position."""
    return np.concatenate([log_so3(T[..., :3, :3]), T[..., :3, 3]], axis=-1)


def from_vector(vector: np.ndarray) -> np.ndarray:
    return pose(exp_so3(vector[..., :3]), vector[..., 3:])


def renormalised(T: np.ndarray) -> np.ndarray:
    """Make a pose's rotation orthonormal again.

    `inverse` transposes, so rounding errors grow exponentially in poses made from each other.
    """
    return from_vector(to_vector(T))


def angle_rad(T: np.ndarray) -> np.ndarray:
    """How far a pose, or each of a stack, rotates."""
    trace = np.trace(T[..., :3, :3], axis1=-2, axis2=-1)
    return np.arccos(np.clip((trace - 1) / 2, -1, 1))


def about_z(yaw_rad: float) -> np.ndarray:
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def level_alignment(T_a_body: np.ndarray, T_b_body: np.ndarray) -> np.ndarray:
    """The T_a_b, of yaw and translation only, that best agrees with one body's pose in both."""
    R = T_a_body[:3, :3] @ T_b_body[:3, :3].T
    R_a_b = about_z(np.arctan2(R[1, 0] - R[0, 1], R[0, 0] + R[1, 1]))
    return pose(R_a_b, T_a_body[:3, 3] - R_a_b @ T_b_body[:3, 3])


def fit_level_alignment(
    T_a_bodies: np.ndarray, T_b_bodies: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the T_a_b, of yaw and translation only, that best agrees with many poses in both."""
    p_a, p_b = T_a_bodies[:, :3, 3], T_b_bodies[:, :3, 3]
    weights = np.ones(len(p_a)) if weights is None else weights
    centre_a, centre_b = np.average(p_a, 0, weights), np.average(p_b, 0, weights)
    # The bodies' axes count like points a metre away, which decides where the bodies stand close.
    axes = np.einsum("n,nij,nkj->ik", weights, T_a_bodies[:, :3, :3], T_b_bodies[:, :3, :3])
    correlation = weights * (p_a - centre_a).T @ (p_b - centre_b) + axes
    return level_alignment(pose(correlation, centre_a), pose(np.eye(3), centre_b))


def skew(a: np.ndarray) -> np.ndarray:
    """The matrices for which skew(a) @ b is the cross product of a and b."""
    S = np.zeros((*a.shape, 3))
    S[..., 2, 1], S[..., 0, 2], S[..., 1, 0] = a[..., 0], a[..., 1], a[..., 2]
    return S - S.swapaxes(-1, -2)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
