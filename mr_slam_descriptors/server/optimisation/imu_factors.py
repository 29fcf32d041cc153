"""IMU preintegration factors (Forster et al.), between two keyframes' poses, velocities and biases.

The robot sends only the preintegrated motion. Its covariance and its Jacobians by the bias are
derived here for a constant turn rate and a constant acceleration, which is close enough for both.
"""

import numpy as np

from mr_slam_descriptors.numerics.geometry import GRAVITY_M_S2, skew
from mr_slam_descriptors.numerics.normal_equations import Factors
from mr_slam_descriptors.numerics.rotations import exp_so3, log_so3
from mr_slam_descriptors.server.optimisation.pose_factors import whitening

GRAVITY_MAP = np.array([0, 0, -GRAVITY_M_S2])

ACCELEROMETER_ROWS = slice(3, 9)  # of the residuals

_ROTATION, _VELOCITY, _POSITION, _BIAS = slice(0, 3), slice(3, 6), slice(6, 9), slice(9, 15)
# The steps in which the wire format rounds the motion add this much noise, with a margin.
_ROUNDING = np.repeat([1e-5, 1e-4, 1e-4], 3)
# Simpson's rule integrates over the interval: the shares of its length, and their weights.
_SHARES, _WEIGHTS = np.linspace(0, 1, 5), np.array([1, 4, 2, 4, 1]) / 12


class ImuFactors:
    """Each factor has 15 residuals: rotation, velocity, position and the change of the biases."""

    def __init__(
        self, a: np.ndarray, b: np.ndarray, imu: np.ndarray, noise_scales: np.ndarray
    ) -> None:
        """`imu` holds the preintegration from each keyframe of `a` to that of `b`.

        `noise_scales` multiply the noise density of the accelerometer.
        """
        self.a, self.b = a, b
        self._periods_s = imu["period_s"]
        self._motion = imu["motion"]
        self._bias = imu["bias"]
        self._R_a_b = exp_so3(self._motion[:, 0])

        effects = self._effects_of_errors()
        weights_s = self._periods_s[:, None, None, None] * _WEIGHTS[:, None, None]
        self._bias_jacobians = -(weights_s * effects).sum(axis=1)
        densities = np.column_stack([imu["noise"][:, 0], noise_scales * imu["noise"][:, 1]])
        noisy = effects * np.repeat(densities, 3, axis=1)[:, None, None]
        covariances = np.zeros((len(imu), 15, 15))
        covariances[:, :9, :9] = (weights_s * noisy @ noisy.swapaxes(2, 3)).sum(axis=1)
        covariances[:, :9, :9] += np.diag(_ROUNDING**2)
        walks = np.repeat(imu["noise"][:, 2:] ** 2, 3, axis=1) * self._periods_s[:, None]
        covariances[:, _BIAS, _BIAS] = walks[:, None] * np.eye(6)
        self._whitening = whitening(covariances)

    def linearise(
        self, T_map_imu: np.ndarray, v_map: np.ndarray, biases: np.ndarray, blocks: np.ndarray
    ) -> Factors:
        """Linearise the factors. `blocks` (K, 3) are each keyframe's pose, velocity and bias."""
        a, b, dt = self.a, self.b, self._periods_s[:, None]
        R_a_map = T_map_imu[a, :3, :3].swapaxes(1, 2)
        delta_v = v_map[b] - v_map[a] - GRAVITY_MAP * dt
        free_fall = (v_map[a] + GRAVITY_MAP * dt / 2) * dt
        delta_p = T_map_imu[b, :3, 3] - T_map_imu[a, :3, 3] - free_fall

        residuals = np.empty((len(a), 15))
        turned = R_a_map @ T_map_imu[b, :3, :3] @ self._R_a_b.swapaxes(1, 2)
        residuals[:, _ROTATION] = log_so3(turned)
        residuals[:, _VELOCITY] = np.einsum("nij,nj->ni", R_a_map, delta_v) - self._motion[:, 1]
        residuals[:, _POSITION] = np.einsum("nij,nj->ni", R_a_map, delta_p) - self._motion[:, 2]
        residuals[:, :9] -= np.einsum("nij,nj->ni", self._bias_jacobians, biases[a] - self._bias)
        residuals[:, _BIAS] = biases[b] - biases[a]

        jacobians = np.zeros((len(a), 15, 6, 6))
        pose_a, velocity_a, bias_a, pose_b, velocity_b, bias_b = np.moveaxis(jacobians, 2, 0)
        pose_a[:, _ROTATION, :3], pose_b[:, _ROTATION, :3] = -R_a_map, R_a_map
        pose_a[:, _VELOCITY, :3] = R_a_map @ skew(delta_v)
        pose_a[:, _POSITION, :3] = R_a_map @ skew(delta_p)
        pose_a[:, _POSITION, 3:], pose_b[:, _POSITION, 3:] = -R_a_map, R_a_map
        velocity_a[:, _VELOCITY, :3] = -R_a_map
        velocity_b[:, _VELOCITY, :3] = R_a_map
        velocity_a[:, _POSITION, :3] = -R_a_map * dt[:, :, None]
        bias_a[:, :9] = -self._bias_jacobians
        bias_a[:, _BIAS], bias_b[:, _BIAS] = -np.eye(6), np.eye(6)
        return Factors(
            np.hstack([blocks[a], blocks[b]]),
            self._whitening @ jacobians.reshape(-1, 15, 36),
            np.einsum("nij,nj->ni", self._whitening, residuals),
        )

    def _effects_of_errors(self) -> np.ndarray:
        """Return how an error of the gyroscope or the accelerometer changes the motion.

        The shape is (factors, times within the interval, 9, 6).
        """
        periods_s = self._periods_s[:, None, None, None]
        turns = self._motion[:, None, 0] * _SHARES[:, None]
        R_a_now = exp_so3(turns)
        remaining_s = periods_s * (1 - _SHARES)[:, None, None]
        tilted = -skew(self._motion[:, None, 1]) / periods_s @ R_a_now
        effects = np.zeros((len(turns), len(_SHARES), 9, 6))
        effects[..., _ROTATION, :3] = R_a_now
        effects[..., _VELOCITY, :3] = tilted * remaining_s
        effects[..., _VELOCITY, 3:] = R_a_now
        effects[..., _POSITION, :3] = tilted * remaining_s**2 / 2
        effects[..., _POSITION, 3:] = R_a_now * remaining_s
        return effects
