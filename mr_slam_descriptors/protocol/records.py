"""The records that cross the link. `codec` gives them their bytes."""

import re
from dataclasses import dataclass

import numpy as np

MAX_NAME_LENGTH = 64
ROBOT_NAME = re.compile(rf"(?!.*__)[A-Za-z][A-Za-z0-9_]{{0,{MAX_NAME_LENGTH - 1}}}")
MAX_TRACKS = 2000
DESCRIPTOR_BITS = 64
DESCRIPTOR_BYTES = DESCRIPTOR_BITS // 8


@dataclass(frozen=True)
class TrackChanges:
    """A keyframe's tracks, as `TrackChain` tells them apart from the previous keyframe's."""

    kept: np.ndarray  # (previous tracks,) bool
    residuals: (
        np.ndarray
    )  # (kept, 4) int: range, its error, azimuth and elevation, less their guess
    born: np.ndarray  # (new tracks, 4) int: the same four, outright
    renewed: np.ndarray  # (kept,) bool: they get another descriptor
    descriptors: np.ndarray  # (renewed + born, 8) uint8


@dataclass(frozen=True)
class Preintegral:
    """The IMU's samples since the previous keyframe, summed in its frame there, without gravity."""

    turn_rad: np.ndarray  # (3,): a rotation vector
    velocity_m_s: np.ndarray  # (3,)
    position_m: np.ndarray  # (3,)
    bias: np.ndarray  # (6,): gyroscope, then accelerometer; it was taken off the samples
    noise: np.ndarray  # (4,): densities as the odometry takes them, ordered as in `ImuNoise`


@dataclass(frozen=True)
class Keyframe:
    stamp_ns: int
    T_odom_imu: np.ndarray  # (4, 4)
    T_imu_cam: np.ndarray  # (4, 4)
    stereo: bool  # ranges have a scale of their own, not just the odometry's
    imu: Preintegral | None
    tracks: TrackChanges


@dataclass(frozen=True)
class Tally:
    """A robot's work so far, over all its sessions."""

    frames: int = 0
    duration_s: float = 0.0
    odometry_cpu_ms: float = 0.0  # mean per frame


@dataclass(frozen=True)
class Uplink:
    robot: str
    session: int  # changes whenever the robot or its odometry starts again
    sequence: int  # counts from zero in each session
    oldest_held: int  # the robot can no longer resend this session's earlier messages
    model: int  # fingerprint of the network that made the descriptors
    tally: Tally
    keyframe: Keyframe | None  # None in a robot's last message


@dataclass(frozen=True)
class Correction:
    """An acknowledgement, with the session's place in its map."""

    session: int
    received: int  # the server needs no message with a lower sequence
    map_id: int  # equal for robots that share a map
    T_map_odom: np.ndarray  # (4, 4)
