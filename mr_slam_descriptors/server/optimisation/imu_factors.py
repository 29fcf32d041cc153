"""The IMU's part in a bundle adjustment: a velocity and a bias for each keyframe."""

from collections.abc import Sequence
from itertools import pairwise

import gtsam
import numpy as np
from gtsam.symbol_shorthand import B, V
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import GRAVITY_M_S2, angle_rad, from_vector, inverse
from mr_slam_descriptors.protocol.records import ImuPreintegration
from mr_slam_descriptors.server.map.session import MapKeyframe

_FIRST_BIAS_ERRORS = np.repeat([0.5, 0.05], 3)  # m/s^2, rad/s
_LOOSE_VELOCITY_M_S = 10.0
_MAX_PERIOD_S = 10.0
# The IMU is left out where the odometry contradicts it by more, as it does after a knock.
_MAX_RESIDUAL_RAD, _MAX_RESIDUAL_M_S = 0.03, 0.3
_STEPS = 4


def add_imu(
    graph: gtsam.NonlinearFactorGraph,
    values: gtsam.Values,
    keyframes: Sequence[MapKeyframe],
    first: int,
    T_map_imu: np.ndarray,
) -> None:
    """For one session, whose poses have the keys from `first` on."""
    loose = gtsam.noiseModel.Isotropic.Sigma(3, _LOOSE_VELOCITY_M_S)
    for start, imu, period_s, velocities in _sound_intervals(keyframes):
        i, j, bias = first + start, first + start + 1, _bias(imu)
        for key, velocity in zip((i, j), velocities, strict=True):
            if not values.exists(V(key)):
                R_map_odom = (
                    T_map_imu[key - first, :3, :3] @ keyframes[key - first].T_odom_imu[:3, :3].T
                )
                values.insert(V(key), R_map_odom @ velocity)
                values.insert(B(key), bias)
                graph.add(gtsam.PriorFactorVector(V(key), R_map_odom @ velocity, loose))
                if key == i:
                    vague = gtsam.noiseModel.Diagonal.Sigmas(_FIRST_BIAS_ERRORS)
                    graph.add(gtsam.PriorFactorConstantBias(B(i), bias, vague))
        graph.add(gtsam.ImuFactor(i, V(i), j, V(j), B(i), _replay(imu, period_s)))
        walks = np.repeat(imu.noise[[3, 2]], 3) * period_s**0.5
        still, walk = gtsam.imuBias.ConstantBias(), gtsam.noiseModel.Diagonal.Sigmas(walks)
        graph.add(gtsam.BetweenFactorConstantBias(B(i), B(j), still, walk))


def _sound_intervals(
    keyframes: Sequence[MapKeyframe],
) -> list[tuple[int, ImuPreintegration, float, np.ndarray]]:
    """Each one's first keyframe, IMU, length, and velocities (2, 3) at its ends in the odometry."""
    intervals, gravity = {}, np.array([0, 0, -GRAVITY_M_S2])
    for start, (a, b) in enumerate(pairwise(keyframes)):
        period_s = (b.stamp_ns - a.stamp_ns) * 1e-9
        if (imu := b.imu) and 0 < period_s < _MAX_PERIOD_S:
            T = a.T_odom_imu @ from_vector(np.append(imu.turn_rad, imu.position_m))
            before = (b.T_odom_imu - T)[:3, 3] / period_s - gravity * period_s / 2
            after = before + a.T_odom_imu[:3, :3] @ imu.velocity_m_s + gravity * period_s
            if angle_rad(inverse(T) @ b.T_odom_imu) < _MAX_RESIDUAL_RAD:
                intervals[start] = start, imu, period_s, np.array([before, after])
    jumps = {
        start
        for start, (*_, (before, _)) in intervals.items()
        if start - 1 in intervals
        and np.linalg.norm(before - intervals[start - 1][3][1]) > _MAX_RESIDUAL_M_S
    }
    return [each for start, each in intervals.items() if not {start, start + 1} & jumps]


def _replay(imu: ImuPreintegration, period_s: float) -> gtsam.PreintegratedImuMeasurements:
    """gtsam takes only samples, so it gets a few that have exactly the robot's sums.

    They turn steadily, under a force that changes steadily. That they are not the real ones
    touches only the covariance and the Jacobians with respect to the bias.
    """
    parameters = gtsam.PreintegrationParams.MakeSharedU(GRAVITY_M_S2)
    gyro_density, accel_density = imu.noise[:2]
    parameters.setGyroscopeCovariance(gyro_density**2 * np.eye(3))
    parameters.setAccelerometerCovariance(accel_density**2 * np.eye(3))
    parameters.setIntegrationCovariance(1e-8 * np.eye(3))
    summed = gtsam.PreintegratedImuMeasurements(parameters, _bias(imu))
    step_s, steps = period_s / _STEPS, np.arange(_STEPS)[:, None]
    ramp = steps - (_STEPS - 1) / 2
    change = (imu.velocity_m_s * period_s / 2 - imu.position_m) / (step_s**2 * (ramp**2).sum())
    turns = Rotation.from_rotvec(steps / _STEPS * imu.turn_rad)
    for force in turns.apply(imu.velocity_m_s / period_s + ramp * change, inverse=True):
        summed.integrateMeasurement(
            force + imu.bias[3:], imu.turn_rad / period_s + imu.bias[:3], step_s
        )
    return summed


def _bias(imu: ImuPreintegration) -> gtsam.imuBias.ConstantBias:
    return gtsam.imuBias.ConstantBias(imu.bias[3:], imu.bias[:3])
