"""Smooth paths through the hall. The body's x axis looks ahead, and its z axis up."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import GRAVITY_M_S2, pose

# A flight's lap is an ellipse that stays within the clear middle of the hall, and takes 24 s.
_RADII_M = np.array([3.2, 2.0])
_HEIGHT_M = 1.5
_LAP_RATE_RAD_S = 0.26
# Swaying gives the accelerations from which one camera gets its scale.
_SWAY = np.array([0.18, 0.18, 0.25, 0.2, 0.06, 0.06])  # x y z in m; yaw, pitch and roll in rad
_CAR_SWAY = np.array([0.3, 0.3, 0.003, 0, 0.003, 0.003])  # a car's yaw follows its path
AISLE_SPACING_M = 10.0
_RAMP_S = 1.0  # the time that a start or a stop takes
_DIFFERENCE_S = 1e-3  # the step of finite differences, which trades truncation against rounding


class Motion(Protocol):
    """A path that gives the IMU's true poses (N, 4, 4) at any times (N,)."""

    def T_world_imu(self, times_s: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Flight:
    """A drone sways round the hall, looking ahead and outwards."""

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


@dataclass(frozen=True)
class Drive:
    """A ground robot, which waits, turns on the spot, or goes straight at constant speed."""

    legs: tuple[tuple[float, float, float], ...]  # seconds, and either metres or radians
    start_m: tuple[float, float, float] = (-3.0, -1.5, 0.4)

    def T_world_imu(self, times_s: np.ndarray) -> np.ndarray:
        position, yaws = np.tile(self.start_m, (len(times_s), 1)), np.zeros((len(times_s), 1))
        start_s = heading = 0.0
        for duration_s, distance_m, turn_rad in self.legs:
            ages_s, cruise_s = times_s[:, None] - start_s, duration_s - _RAMP_S
            done = (_ramp(ages_s) - _ramp(ages_s - cruise_s)) / cruise_s
            position += done * distance_m * [np.cos(heading), np.sin(heading), 0]
            yaws += done * turn_rad
            start_s, heading = start_s + duration_s, heading + turn_rad
        return pose(Rotation.from_rotvec(yaws * [0, 0, 1]).as_matrix(), position)


@dataclass(frozen=True)
class Cruise:
    """A car gathers speed along the x axis and then keeps it, with only a little sway."""

    seed: int
    speed_m_s: float = 10.0
    speeding_up_s: float = 4.0  # from half its speed

    def T_world_imu(self, times_s: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(self.seed)
        rates_rad_s = rng.uniform(1.0, 2.0, 6) * [0.2, 0.3, 4, 0, 4, 3]
        phases = rates_rad_s * times_s[:, None] + rng.uniform(0, 2 * np.pi, 6)
        sway = _CAR_SWAY * np.sin(phases)
        gained_s = self.speeding_up_s * _ramp(times_s * _RAMP_S / self.speeding_up_s) / _RAMP_S
        sway[:, 0] += self.speed_m_s * (times_s + gained_s) / 2
        sway[:, 3] = _CAR_SWAY[1] * rates_rad_s[1] * np.cos(phases[:, 1]) / self.speed_m_s
        position = sway[:, :3] + [0, 0, _HEIGHT_M]
        return pose(Rotation.from_euler("ZYX", sway[:, 3:]).as_matrix(), position)


@dataclass(frozen=True)
class Patrol:
    """A drone takes random turns through a square grid of aisles, at about 1 m/s."""

    seed: int
    aisles: int  # in each direction
    duration_s: float

    def T_world_imu(self, times_s: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(self.seed)
        steps = np.array([1, 1j, -1, -1j])  # positions on the floor are complex numbers, x + iy
        crossings = [complex(*rng.integers(self.aisles, size=2))]
        while len(crossings) < self.duration_s / AISLE_SPACING_M + 3:
            ways = crossings[-1] + steps
            inside = np.minimum(ways.real, ways.imag) >= 0
            inside &= np.maximum(ways.real, ways.imag) < self.aisles
            turning_back = np.isin(ways, crossings[-2:])
            crossings.append(rng.choice(ways[inside & ~turning_back]))
        waypoints = AISLE_SPACING_M * np.array(crossings)
        halfway = np.interp(
            np.arange(0, len(waypoints) - 1, 0.5), np.arange(len(waypoints)), waypoints
        )
        path = CubicSpline(AISLE_SPACING_M * (np.arange(len(halfway)) - 1) / 2, halfway)
        sway = _SWAY * np.sin(rng.uniform(1, 2, 6) * times_s[:, None] + rng.uniform(0, 7, 6))
        xy, yaws = path(times_s), np.angle(path(times_s, 1))
        position = np.column_stack([xy.real, xy.imag, np.full(len(xy), _HEIGHT_M)]) + sway[:, :3]
        attitude = sway[:, 3:] + np.outer(yaws, [1, 0, 0])
        return pose(Rotation.from_euler("ZYX", attitude).as_matrix(), position)


def perfect_imu(motion: Motion, times_s: np.ndarray) -> np.ndarray:
    """Return what a gyroscope and an accelerometer without noise or bias read, as (N, 6)."""
    before, now, after = (motion.T_world_imu(times_s + k * _DIFFERENCE_S) for k in (-1, 0, 1))
    turn = Rotation.from_matrix(before[:, :3, :3].swapaxes(1, 2) @ after[:, :3, :3])
    force = (before - 2 * now + after)[:, :3, 3] / _DIFFERENCE_S**2 + [0, 0, GRAVITY_M_S2]
    accel = np.einsum("nji,nj->ni", now[:, :3, :3], force)
    return np.hstack([turn.as_rotvec() / (2 * _DIFFERENCE_S), accel])


def _ramp(times_s: np.ndarray) -> np.ndarray:
    """Return a ramp that is zero until time zero, and then eases smoothly into a slope of one."""
    share = np.clip(times_s / _RAMP_S, 0, 1)
    return _RAMP_S * (share**3 - share**4 / 2) + np.maximum(times_s - _RAMP_S, 0)
