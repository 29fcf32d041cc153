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
class Keyframe:
    """A pose, and the tracks whose range is known there."""

    stamp_ns: int
    T_odom_imu: np.ndarray  # (4, 4)
    T_imu_cam: np.ndarray  # (4, 4)
    track_ids: np.ndarray  # (N,), rising; a track keeps its id from keyframe to keyframe
    bearings: np.ndarray  # (N, 3): unit rays in the camera
    ranges_m: np.ndarray  # (N,)
    range_errors: np.ndarray  # (N,): deviation of the range, as a share of it
    described: np.ndarray  # (N,) bool: the tracks that get a new descriptor
    descriptors: np.ndarray  # (described.sum(), 8) uint8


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
