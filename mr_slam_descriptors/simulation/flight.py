"""A smooth flight around the hall, and what an IMU on it measures."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.geometry import GRAVITY_M_S2, pose
from mr_slam_descriptors.sensors import ImuNoise

_RADII_M = np.array([3.2, 2.0])
_HEIGHT_M = 1.5
_LAP_RATE_RAD_S = 0.26
_SWAY = np.array([0.18, 0.18, 0.25, 0.2, 0.06, 0.06])  # x y z in m; yaw, pitch and roll in rad
_RAMP_S = 1.0
_DIFFERENCE_S = 1e-3


@dataclass(frozen=True)
class Flight:
    """The body's x axis looks ahead and outwards, and its z axis is up."""

    seed: int
    start_rad: float = 0.0  # how far round the lap it starts
    take_off_s: float = -np.inf  # it rests before this
    landing_s: float = np.inf  # and after this

    def T_world_imu(self, times_s: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(self.seed)
        flown_s = times_s - _ramp(times_s - self.landing_s + _RAMP_S)
        flown_s += _ramp(self.take_off_s + _RAMP_S - times_s)
        phases = rng.uniform(1.0, 2.0, 6) * flown_s[:, None] + rng.uniform(0, 2 * np.pi, 6)
        sway, lap = _SWAY * np.sin(phases), self.start_rad + _LAP_RATE_RAD_S * flown_s
        x, y = _RADII_M[:, None] * [np.cos(lap), np.sin(lap)]
        position = np.column_stack([x, y, np.full_like(x, _HEIGHT_M)]) + sway[:, :3]
        attitude = sway[:, 3:] + np.outer(lap + 1.1, [1, 0, 0])
        return pose(Rotation.from_euler("ZYX", attitude).as_matrix(), position)

    def imu(self, times_s: np.ndarray) -> np.ndarray:
        """What a perfect gyroscope and accelerometer read, (N, 6)."""
        before, now, after = (self.T_world_imu(times_s + k * _DIFFERENCE_S) for k in (-1, 0, 1))
        turn = Rotation.from_matrix(before[:, :3, :3].swapaxes(1, 2) @ after[:, :3, :3])
        force = (before - 2 * now + after)[:, :3, 3] / _DIFFERENCE_S**2 + [0, 0, GRAVITY_M_S2]
        accel = np.einsum("nji,nj->ni", now[:, :3, :3], force)
        return np.hstack([turn.as_rotvec() / (2 * _DIFFERENCE_S), accel])


def imu_errors(noise: ImuNoise, count: int, rate_hz: float, rng: np.random.Generator) -> np.ndarray:
    """White noise on a wandering bias, (count, 6)."""
    white = np.repeat([noise.gyroscope_noise_density, noise.accelerometer_noise_density], 3)
    walk = np.repeat([noise.gyroscope_random_walk, noise.accelerometer_random_walk], 3)
    bias = rng.normal(0, np.repeat([0.02, 0.05], 3))
    bias = bias + rng.normal(0, walk / np.sqrt(rate_hz), (count, 6)).cumsum(axis=0)
    return bias + rng.normal(0, white * np.sqrt(rate_hz), (count, 6))


def _ramp(times_s: np.ndarray) -> np.ndarray:
    """Zero before time zero, then easing into a slope of one with no jump in acceleration."""
    share = np.clip(times_s / _RAMP_S, 0, 1)
    return _RAMP_S * (share**3 - share**4 / 2) + np.maximum(times_s - _RAMP_S, 0)
