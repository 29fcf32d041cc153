"""The records that robots and the server exchange. `codec` encodes them as bytes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mr_slam_descriptors.errors import InputError

MAX_NAME_LENGTH = 64
ROBOT_NAME = re.compile(rf"(?!.*__)[A-Za-z][A-Za-z0-9_]{{0,{MAX_NAME_LENGTH - 1}}}")
MAX_TRACKS = 2000
DESCRIPTOR_BITS = 64
DESCRIPTOR_BYTES = DESCRIPTOR_BITS // 8
PLACE_SPACE_BYTES, PLACE_BITS = 4, 480
PLACE_CODE_BYTES = PLACE_SPACE_BYTES + PLACE_BITS // 8
WINDOW = 32  # this many messages may be unacknowledged at once
ROBOT_STAGES = ("images", "odometry", "keyframes")


def check_name(name: str) -> str:
    """Return a robot's name, or raise `InputError` if it is not legal."""
    if not ROBOT_NAME.fullmatch(name):
        raise InputError(
            f"{name!r} is no name for a robot: that is a letter, then letters, digits and single "
            f"underscores, up to {MAX_NAME_LENGTH} in all"
        )
    return name


@dataclass(frozen=True)
class TrackChanges:
    """A keyframe's tracks, as `TrackChain` codes them against the previous keyframe's."""

    kept: np.ndarray  # (previous tracks,) bool
    residuals: np.ndarray  # (kept, 4) int: in range, its error, azimuth and elevation
    new: np.ndarray  # (new tracks, 4) int: the same four, but not predicted
    redescribed: np.ndarray  # (kept,) bool: they get another descriptor
    descriptors: np.ndarray  # (redescribed + new, 8) uint8


@dataclass(frozen=True)
class ImuPreintegration:
    """The IMU preintegrated since the previous keyframe, in its frame there and without gravity."""

    turn_rad: np.ndarray  # (3,): a rotation vector
    velocity_m_s: np.ndarray  # (3,)
    position_m: np.ndarray  # (3,)
    bias: np.ndarray  # (6,): gyroscope, then accelerometer; it was taken off the samples
    noise: np.ndarray  # (4,): densities as the odometry takes them, ordered as in `ImuNoise`


@dataclass(frozen=True)
class Keyframe:
    """A pose of the odometry, with the tracks that the first camera observes from it."""

    stamp_ns: int
    T_odom_imu: np.ndarray  # (4, 4)
    T_imu_cam: np.ndarray  # (4, 4)
    stereo: bool  # ranges have a scale of their own, not just the odometry's
    imu: ImuPreintegration | None
    tracks: TrackChanges
    external: bool = False  # the pose is from the robot's own odometry, and of its base
    place_code: bytes = b""  # the id of a place model's embedding space, and then its bits

    @property
    def T_odom_cam(self) -> np.ndarray:
        return self.T_odom_imu @ self.T_imu_cam


@dataclass(frozen=True)
class Statistics:
    """The work that a robot has done since it started."""

    frames: int = 0
    duration_s: float = 0.0
    cpu_ms: tuple[float, ...] = (0.0,) * len(ROBOT_STAGES)  # means per frame
    faults: Mapping[str, int] = field(
        default_factory=dict
    )  # by name; those that never occurred are absent


class SessionId(NamedTuple):
    """Names one start of one robot's odometry."""

    robot: str
    boot_id: int
    number: int


class Placement(NamedTuple):
    """Where a session's odometry frame lies."""

    map_id: int
    T_map_odom: np.ndarray  # (4, 4)


# The server has stored the session's messages but has not mapped them yet, as after a restart.
UNPLACED = Placement(2**32 - 1, np.eye(4))


@dataclass(frozen=True)
class Uplink:
    """A message from a robot to the server: a keyframe, or the end of its stream."""

    robot: str
    boot_id: int  # changes whenever the robot starts again
    session: int  # counts the initialisations of its odometry since the robot started
    model: int  # fingerprint of the network that made the descriptors
    statistics: Statistics
    keyframe: Keyframe | None  # None in the end-of-stream message
    sequence: int = 0  # counts from zero in each session
    oldest_held: int = 0  # the robot can no longer resend this session's earlier messages

    @property
    def session_id(self) -> SessionId:
        return SessionId(self.robot, self.boot_id, self.session)


@dataclass(frozen=True)
class Correction:
    """The server's reply: an acknowledgement, with the pose of the session's frame in its map."""

    boot_id: int
    session: int
    received: int  # every message with a lower sequence is saved
    early: int  # bit n: message `received + n` has come, but is not yet saved
    map_id: int  # equal for robots that share a map
    T_map_odom: np.ndarray  # (4, 4)
