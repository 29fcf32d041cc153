"""What the server knows of one unbroken run of one robot's odometry."""

from dataclasses import dataclass, field

import numpy as np

from mr_slam_descriptors.geometry import transform
from mr_slam_descriptors.protocol.records import DESCRIPTOR_BYTES, Keyframe


@dataclass(frozen=True)
class Place:
    """A keyframe, with a descriptor for each of its landmarks."""

    stamp_ns: int
    T_odom_imu: np.ndarray  # (4, 4)
    track_ids: np.ndarray  # (N,), rising
    p_imu: np.ndarray  # (N, 3)
    rays_imu: np.ndarray  # (N, 3): from the camera to each landmark
    range_errors: np.ndarray  # (N,): relative
    codes: np.ndarray  # (N, 8) uint8
    fresh: np.ndarray  # (N,) bool: the code came with this keyframe


@dataclass
class Session:
    robot: str
    index: int  # among all the server's sessions
    received: int = 0  # the sequence that it needs next
    places: list[Place] = field(default_factory=list)
    _codes: dict[int, np.ndarray] = field(default_factory=dict)  # the latest of each track

    def T_odom_imu(self) -> np.ndarray:
        return np.array([place.T_odom_imu for place in self.places]).reshape(-1, 4, 4)

    def append(self, keyframe: Keyframe) -> None:
        """Leaves out a track whose descriptor was in a message that never came."""
        new_ids = keyframe.track_ids[keyframe.described].tolist()
        self._codes.update(zip(new_ids, keyframe.descriptors, strict=True))
        known = np.array([track in self._codes for track in keyframe.track_ids.tolist()], bool)
        ids = keyframe.track_ids[known]
        p_imu = transform(keyframe.T_imu_cam, keyframe.bearings * keyframe.ranges_m[:, None])[known]
        codes = np.array([self._codes[track] for track in ids.tolist()], np.uint8)
        place = Place(
            keyframe.stamp_ns,
            keyframe.T_odom_imu,
            ids,
            p_imu,
            p_imu - keyframe.T_imu_cam[:3, 3],
            keyframe.range_errors[known],
            codes.reshape(-1, DESCRIPTOR_BYTES),
            keyframe.described[known],
        )
        self.places.append(place)
