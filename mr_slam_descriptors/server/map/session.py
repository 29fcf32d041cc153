"""What the server knows of one unbroken run of one robot's odometry."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mr_slam_descriptors.numerics.geometry import inverse, level_alignment, transform
from mr_slam_descriptors.protocol.chain import TrackChain, Tracks
from mr_slam_descriptors.protocol.records import ImuPreintegration, Keyframe
from mr_slam_descriptors.server.optimisation.odometry_paths import OdometryPath

_STEP_ERROR_RAD = 0.001
_STEP_ERROR_M, _STEP_ERROR_PER_M = 0.003, 0.03
_ADJUSTED_ERROR = 0.3  # as a share of the odometry's
_RESTING_M = 0.02
_USUAL_PERIOD_S = 0.4
_EXTERNAL_NOISE_SCALES = (5.0, 2.0)


class Key(NamedTuple):
    """Names a keyframe."""

    session: int
    keyframe: int


@dataclass(frozen=True)
class MapKeyframe:
    """A keyframe, with its tracks in full."""

    stamp_ns: int
    T_odom_imu: np.ndarray  # (4, 4)
    T_imu_cam: np.ndarray  # (4, 4)
    stereo: bool
    imu: ImuPreintegration | None  # since the session's previous keyframe
    tracks: Tracks
    external: bool = False
    place_code: bytes = b""

    @property
    def p_imu(self) -> np.ndarray:
        return transform(self.T_imu_cam, self.tracks.bearings * self.tracks.ranges_m[:, None])


@dataclass
class Session:
    robot: str
    index: int  # among all the server's sessions
    T_map_odom: np.ndarray  # as the robot last had it; the session keeps it until a loop ties it
    received: int = 0  # the sequence that it needs next
    keyframes: list[MapKeyframe] = field(default_factory=list)
    adjusted: np.ndarray | None = None  # its first poses, as the last bundle adjustment left them
    _chain: TrackChain = field(default_factory=TrackChain)
    _unbroken: bool = False  # the last keyframe came straight before the next keyframe

    def append(self, keyframe: Keyframe) -> None:
        tracks = self._chain.unpack(keyframe.T_odom_cam, keyframe.tracks)
        imu, self._unbroken = keyframe.imu if self._unbroken else None, True
        fields: dict[str, Any] = vars(keyframe) | {"imu": imu, "tracks": tracks}
        self.keyframes.append(MapKeyframe(**fields))

    def skip_to(self, sequence: int) -> None:
        """Give up on the messages before it."""
        self.received, self._unbroken = sequence, False
        self._chain.break_off()

    def reshape(self, T_map_imu: np.ndarray) -> np.ndarray:
        """Keep an adjustment's poses in the frame in which the session began: maps can change."""
        self.adjusted = level_alignment(self.keyframes[0].T_odom_imu, T_map_imu[0]) @ T_map_imu
        return self.adjusted

    def follow_on(self, known: np.ndarray | None) -> np.ndarray:
        """A pose for every keyframe: the `known` first ones, and then by odometry."""
        poses = np.array([keyframe.T_odom_imu for keyframe in self.keyframes]).reshape(-1, 4, 4)
        if known is None:
            return poses
        T_known_odom = known[-1] @ inverse(poses[len(known) - 1])
        return np.concatenate([known, T_known_odom @ poses[len(known) :]])

    def steps_taken(self) -> int:
        """The keyframes that are not where the one before was."""
        return int((_step_lengths_m(self.follow_on(None)) > _RESTING_M).sum())

    def route(self) -> OdometryPath:
        """The best shape known of its path."""
        poses = self.follow_on(self.adjusted)
        errors_m = _STEP_ERROR_M + _STEP_ERROR_PER_M * _step_lengths_m(poses)
        errors = np.column_stack([np.full_like(errors_m, _STEP_ERROR_RAD), errors_m])
        errors *= noise_scales(self.keyframes)
        if self.adjusted is not None:
            errors[: len(self.adjusted) - 1] *= _ADJUSTED_ERROR
        return OdometryPath(poses, errors)


def noise_scales(keyframes: list[MapKeyframe]) -> np.ndarray:
    """Factors (steps, 2) on the errors, in rad and m, that our odometry makes in a usual step."""
    periods_s = 1e-9 * np.diff([keyframe.stamp_ns for keyframe in keyframes])
    thinned = np.array([not keyframe.imu for keyframe in keyframes[1:]], bool)
    lengths = np.where(thinned, periods_s / _USUAL_PERIOD_S, 1).clip(1, 1e4)
    external = np.array([keyframe.external for keyframe in keyframes[1:]], bool)
    return np.sqrt(lengths)[:, None] * np.where(external[:, None], _EXTERNAL_NOISE_SCALES, 1)


def _step_lengths_m(poses: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)
