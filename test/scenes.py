"""Small made-up inputs with known answers."""

import zlib
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import pose
from mr_slam_descriptors.protocol.codec import encode
from mr_slam_descriptors.protocol.records import Statistics, Uplink
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.robot.odometry.inertial import ImuState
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
        replies.append(server.receive(robot, encode(message), int(statistics.duration_s * 1e9)))
    return replies


def map_ids(server):
    """Return the map of each session, in the order in which the sessions began."""
    return server.mapper.atlas.sessions["map"].tolist()


def trajectories(server):
    """Return the trajectories of all the server's maps, by name."""
    return {name: path for each in read_maps(server) for name, path in each.trajectories.items()}


def true_state(motion, time_s, stamp_ns=0):
    before, now, after = motion.T_world_imu(time_s + np.array([-1e-4, 0, 1e-4]))
    return ImuState(stamp_ns, now, (after - before)[:3, 3] / 2e-4, np.zeros(6))


def error_between(state, other):
    """Return the right-invariant error (15,) that corrects `state` to `other`."""
    turn = other.T_odom_imu[:3, :3] @ state.T_odom_imu[:3, :3].T
    dp = other.T_odom_imu[:3, 3] - turn @ state.T_odom_imu[:3, 3]
    dv = other.v_odom - turn @ state.v_odom
    return np.concatenate([Rotation.from_matrix(turn).as_rotvec(), dp, dv, other.bias - state.bias])
