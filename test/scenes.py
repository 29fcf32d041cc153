"""Small made-up inputs with known answers."""

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.geometry import about_z, inverse, pose, transform, unit
from mr_slam_descriptors.odometry.inertial import ImuState
from mr_slam_descriptors.protocol.codec import encode
from mr_slam_descriptors.protocol.records import Keyframe, Tally, Uplink
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.sensing import simulated_rig

T_IMU_CAM = simulated_rig(1).cameras[0].T_imu_cam


def random_pose(rng, spread=1.0):
    return pose(
        Rotation.from_rotvec(rng.normal(0, spread, 3)).as_matrix(), rng.normal(0, spread, 3)
    )


def landmarks(seed, count=900):
    """Points around the simulated flights, and a code for each."""
    rng = np.random.default_rng(seed)
    angles, radii = rng.uniform(0, 2 * np.pi, count), rng.uniform(5, 9, count)
    points = np.column_stack(
        [radii * np.cos(angles), radii * np.sin(angles), rng.uniform(0, 4, count)]
    )
    return points, rng.integers(256, size=(count, 8), dtype=np.uint8)


def flight_keyframes(world, seed, start_rad=0.0, count=20, drift_rad=0.0):
    """Keyframes with noise and bit errors in a frame of their own, and their true poses."""
    (points, codes), rng = world, np.random.default_rng(seed)
    truth = Flight(seed, start_rad).T_world_imu(0.4 * np.arange(count))
    T_odom_imu = pose(about_z(rng.uniform(-3, 3)), rng.normal(0, 3, 3)) @ truth[0]
    keyframes, previous = [], np.zeros(0, int)
    for index, T_world_imu in enumerate(truth):
        T_odom_imu = T_odom_imu @ inverse(truth[max(index - 1, 0)]) @ T_world_imu
        T_odom_imu[:3, :3] = about_z(drift_rad) @ T_odom_imu[:3, :3]
        p_cam = transform(inverse(T_world_imu @ T_IMU_CAM), points)
        ids = np.flatnonzero(unit(p_cam)[:, 2] > 0.75)
        described, previous = ~np.isin(ids, previous), ids
        flips = np.packbits(rng.random((described.sum(), 64)) < 0.06, axis=1)
        keyframes.append(
            Keyframe(
                seed * 10**12 + index * 400_000_000,
                T_odom_imu,
                T_IMU_CAM,
                ids,
                unit(unit(p_cam[ids]) + rng.normal(0, 0.001, (len(ids), 3))),
                np.linalg.norm(p_cam[ids], axis=1) * rng.normal(1, 0.02, len(ids)),
                np.full(len(ids), 0.02),
                described,
                codes[ids[described]] ^ flips,
            )
        )
    return keyframes, truth


def uplink(keyframe, robot="ada", session=0, sequence=0, oldest_held=0, model=7):
    return Uplink(robot, session, sequence, oldest_held, model, Tally(10, 2.5, 1.5), keyframe)


def send(server, robot, keyframes, session=0):
    return [
        server.receive(robot, encode(uplink(keyframe, robot, session, sequence)))
        for sequence, keyframe in enumerate(keyframes)
    ]


def true_state(motion, time_s, stamp_ns=0):
    before, now, after = motion.T_world_imu(time_s + np.array([-1e-4, 0, 1e-4]))
    return ImuState(stamp_ns, now, (after - before)[:3, 3] / 2e-4, np.zeros(6))


def error_between(state, other):
    turn = other.T_odom_imu[:3, :3] @ state.T_odom_imu[:3, :3].T
    dp = other.T_odom_imu[:3, 3] - turn @ state.T_odom_imu[:3, 3]
    dv = other.v_odom - turn @ state.v_odom
    return np.concatenate([Rotation.from_matrix(turn).as_rotvec(), dp, dv, other.bias - state.bias])
