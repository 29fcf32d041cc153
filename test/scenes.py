"""Small made-up inputs with known answers."""

import zlib
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import GRAVITY_M_S2, Trajectory, pose
from mr_slam_descriptors.protocol.codec import decode, encode
from mr_slam_descriptors.protocol.records import Statistics, Uplink
from mr_slam_descriptors.results.error import ate_m
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.robot.odometry.camera_clock import CameraClock
from mr_slam_descriptors.robot.odometry.filter import Filter
from mr_slam_descriptors.robot.odometry.imu_intrinsics import ImuIntrinsics
from mr_slam_descriptors.robot.odometry.imu_noise import NoiseEstimator
from mr_slam_descriptors.robot.odometry.inertial import ImuState
from mr_slam_descriptors.server.map.tables import NONE
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.tracks import PERIOD_S, Scenery, TrackSimulation

STATISTICS = Statistics(
    10, 2.5, (0.5, 1.5, 0.25), {"damaged_messages": 3, "refused_corrections": 1}
)


def random_pose(rng, spread=1.0):
    return pose(
        Rotation.from_rotvec(rng.normal(0, spread, 3)).as_matrix(), rng.normal(0, spread, 3)
    )


def landmarks(seed, count=900):
    """Return landmarks in a ring around the simulated flights."""
    rng = np.random.default_rng(seed)
    angles, radii = rng.uniform(0, 2 * np.pi, count), rng.uniform(5, 9, count)
    x, y, z = radii * np.cos(angles), radii * np.sin(angles), rng.uniform(0, 4, count)
    return Scenery.at(np.column_stack([x, y, z]), rng)


def flight_keyframes(world, seed, start_rad=0.0, count=20, drift_rad=0.0):
    """Return a flight's keyframes, in an odometry frame of their own, and their true poses."""
    flight = TrackSimulation(world, Flight(seed, start_rad), count, seed, drift_rad)
    return list(flight.keyframes()), flight.truth().poses


def uplink(keyframe, robot="ada", session=0, sequence=0, oldest_held=0, model=7):
    return Uplink(robot, 0, session, model, STATISTICS, keyframe, sequence, oldest_held)


def resealed(message):
    """Return an edited message with its checksum made right again."""
    return bytes(message[:-4]) + zlib.crc32(message[:-4]).to_bytes(4, "little")


def send(server, robot, keyframes, session=0, first=0, start_s=None):
    """Give the server the keyframes as one session of a robot, and return its replies.

    `first` is the sequence of the first of them. `start_s` is the robot's running time when the
    session began. By default each session begins long after the last, so nothing ties the two.
    """
    start_s, replies = 1000.0 * session if start_s is None else start_s, []
    for sequence, keyframe in enumerate(keyframes, first):
        statistics = replace(STATISTICS, duration_s=start_s + PERIOD_S * sequence)
        message = replace(uplink(keyframe, robot, session, sequence), statistics=statistics)
        replies.append(
            server.receive(robot, encode(message), int(start_s * 1e9) + sequence * 10**8)
        )
    return replies


def serve(**keyframes):
    """Return a server that has mapped each robot's keyframes, one robot after the other."""
    server = Server()
    for robot, own in keyframes.items():
        send(server, robot, own)
    server.optimise()
    return server


def map_ids(server):
    """Return the map of each session, in the order in which the sessions began."""
    return server.mapper.atlas.sessions["map"].tolist()


def keyframe_counts(server):
    """Return how many keyframes the server has had of each session."""
    return server.mapper.atlas.sessions["keyframes"].tolist()


def trajectories(server):
    """Return the trajectories of all the server's maps, by name."""
    return {name: path for each in read_maps(server) for name, path in each.trajectories.items()}


def joint_error_m(server, **truths):
    """Return the joint ATE of some robots, given the true pose at each of their keyframes."""
    paths = trajectories(server)
    assert any(truths.keys() <= each.trajectories.keys() for each in read_maps(server))
    assert [len(paths[name].poses) for name in truths] == [len(each) for each in truths.values()]
    return ate_m([(paths[name], replace(paths[name], poses=each)) for name, each in truths.items()])


def live_poses(keyframes, replies):
    """Return the pose in its map that the reply to each keyframe gave the robot."""
    pairs = zip(keyframes, replies, strict=True)
    return np.array([decode(reply).T_map_odom @ keyframe.T_odom_imu for keyframe, reply in pairs])


def numerical_jacobian(function, size, step=1e-6):
    return np.column_stack([(function(d) - function(-d)) / (2 * step) for d in step * np.eye(size)])


def true_state(motion, time_s, stamp_ns=0):
    before, now, after = motion.T_world_imu(time_s + np.array([-1e-4, 0, 1e-4]))
    return ImuState(stamp_ns, now, (after - before)[:3, 3] / 2e-4)


def filter_at(rig, state, motion_covariance, samples):
    """Return a filter that has measured its noise on the first second of the samples."""
    noise = NoiseEstimator(rig.imu_noise, samples.between(state.stamp_ns, state.stamp_ns + 10**9))
    reading = np.array([0, 0, 0, 0, 0, GRAVITY_M_S2])
    state = replace(state, intrinsics=ImuIntrinsics(usual_reading=reading))
    return Filter(rig, state, motion_covariance, CameraClock(), noise)


def error_between(state, other):
    """Return the right-invariant error that corrects `state` to `other`."""
    turn = other.T_odom_imu[:3, :3] @ state.T_odom_imu[:3, :3].T
    dp = other.T_odom_imu[:3, 3] - turn @ state.T_odom_imu[:3, 3]
    dv = other.v_odom - turn @ state.v_odom
    of_intrinsics = other.intrinsics.terms - state.intrinsics.terms
    return np.concatenate([Rotation.from_matrix(turn).as_rotvec(), dp, dv, of_intrinsics])


def dense_jacobian(factors, count):
    """Return the Jacobian of all the factors' residuals by `count` blocks of six variables."""
    (number, rows), width = factors.residuals.shape, factors.blocks.shape[1]
    parts = factors.jacobians.reshape(number, rows, width, 6)
    dense = np.zeros((number, rows, count + 1, 6))  # the last block takes the fixed variables
    for column, blocks in enumerate(factors.blocks.T):
        dense[np.arange(number), :, blocks] += parts[:, :, column]
    return dense[:, :, :count].reshape(number * rows, 6 * count)


def assert_consistent(atlas):
    """Check that an atlas's rows refer to each other correctly, and never across two maps."""
    observations, points, keyframes = atlas.observations, atlas.landmarks, atlas.keyframes
    counts = np.bincount(observations["landmark"], minlength=len(points))
    np.testing.assert_array_equal(points["observations"], counts)
    assert not counts[points["fused_into"] != NONE].any()
    pairs = np.column_stack([observations["keyframe"], observations["landmark"]])
    assert len(np.unique(pairs, axis=0)) == len(pairs)

    owners, links, visited = np.arange(len(points)), points["first_observation"], []
    for _ in range(counts.max() + 1):
        owners, links = owners[links != NONE], links[links != NONE]
        np.testing.assert_array_equal(observations["landmark"][links], owners)
        visited, links = [*visited, *links.tolist()], observations["next"][links]
    assert sorted(visited) == list(range(len(observations)))

    children = np.flatnonzero(keyframes["parent"] != NONE)
    for some, others in (
        (observations["keyframe"], points["anchor"][observations["landmark"]]),
        (children, keyframes["parent"][children]),
        (atlas.loops["a"], atlas.loops["b"]),
    ):
        np.testing.assert_array_equal(atlas.map_of(some), atlas.map_of(others))
    np.testing.assert_array_equal(atlas.map_of(atlas.sessions["reference"]), atlas.sessions["map"])
    assert (keyframes["parent"] < np.arange(len(keyframes))).all()


def error_m(poses, truth):
    stamps_ns = np.arange(len(poses))
    return ate_m([(Trajectory(stamps_ns, np.array(poses)), Trajectory(stamps_ns, truth))])
