"""Optimises one map's keyframe poses, with graduated non-convexity to cast out false loops."""

from collections.abc import Mapping, Sequence

import gtsam
import numpy as np

from mr_slam_descriptors.geometry import inverse
from mr_slam_descriptors.server.loops import Loop

_STEP_ERROR_RAD = 0.001
_STEP_ERROR_M, _STEP_ERROR_PER_M = 0.003, 0.03
_TILT_ERROR_RAD = 0.01
# Loops in a row share landmarks, so each is worth less than its own covariance claims.
_LOOP_INFLATION = 4.0
_LOOP_FLOOR = np.diag([0.002] * 3 + [0.01] * 3) ** 2
_INLIER_PROBABILITY = 0.999


def optimise(
    T_odom_imu: Mapping[int, np.ndarray],
    T_map_odom: Mapping[int, np.ndarray],
    loops: Sequence[Loop],
) -> tuple[dict[int, np.ndarray], list[Loop]]:
    """Each session's T_map_imu, from a first guess at its frame, and the loops that hold.

    The map keeps the origin and heading of the first session.
    """
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    for session, poses in T_odom_imu.items():
        _add_odometry(graph, session, poses)
        for place, T_map_imu in enumerate(T_map_odom[session] @ poses):
            values.insert(_key(session, place), gtsam.Pose3(T_map_imu))
    origin = _key(min(T_odom_imu), 0)
    anchor = gtsam.noiseModel.Isotropic.Sigma(6, 0.1)  # loose, so that gravity decides the tilt
    graph.add(gtsam.PriorFactorPose3(origin, values.atPose3(origin), anchor))

    trusted = graph.size()
    for loop in loops:
        noise = gtsam.noiseModel.Gaussian.Covariance(
            _LOOP_INFLATION * loop.covariance + _LOOP_FLOOR
        )
        graph.add(
            gtsam.BetweenFactorPose3(_key(*loop.a), _key(*loop.b), gtsam.Pose3(loop.T_a_b), noise)
        )
    parameters = gtsam.GncLMParams()
    parameters.setKnownInliers(list(range(trusted)))
    optimiser = gtsam.GncLMOptimizer(graph, values, parameters)
    optimiser.setInlierCostThresholdsAtProbability(_INLIER_PROBABILITY)
    values = optimiser.optimize()

    T_map_imu = {
        session: np.array([values.atPose3(_key(session, i)).matrix() for i in range(len(poses))])
        for session, poses in T_odom_imu.items()
    }
    weights = optimiser.getWeights()[trusted:]
    return T_map_imu, [loop for loop, weight in zip(loops, weights, strict=True) if weight > 0.5]


def _add_odometry(graph: gtsam.NonlinearFactorGraph, session: int, poses: np.ndarray) -> None:
    up, tilt_noise = (
        gtsam.Unit3(np.array([0.0, 0.0, 1.0])),
        gtsam.noiseModel.Isotropic.Sigma(2, _TILT_ERROR_RAD),
    )
    for place, T in enumerate(poses):
        graph.add(
            gtsam.AttitudeFactorPose3(_key(session, place), up, tilt_noise, gtsam.Unit3(T[2, :3]))
        )
    for place, step in enumerate(inverse(poses[:-1]) @ poses[1:]):
        error_m = _STEP_ERROR_M + _STEP_ERROR_PER_M * np.linalg.norm(step[:3, 3])
        noise = gtsam.noiseModel.Diagonal.Sigmas(np.repeat([_STEP_ERROR_RAD, error_m], 3))
        keys = _key(session, place), _key(session, place + 1)
        graph.add(gtsam.BetweenFactorPose3(*keys, gtsam.Pose3(step), noise))


def _key(session: int, place: int) -> int:
    return session << 32 | place
