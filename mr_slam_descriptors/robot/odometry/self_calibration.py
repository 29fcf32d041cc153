"""Keeps what a filter has learnt of the calibration, from before any failure of that filter."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.robot.odometry.camera_clock import CameraClock
from mr_slam_descriptors.robot.odometry.filter import Filter
from mr_slam_descriptors.robot.odometry.imu_intrinsics import ImuIntrinsics
from mr_slam_descriptors.sensors.rig import ImuNoise

# A snapshot counts once the filter has had this many before it, and has lived through this many
# after it. They are about a second apart. A filter that fails distorts its calibration first.
_SNAPSHOTS_BEFORE, _SNAPSHOTS_AFTER = 5, 2


@dataclass(frozen=True)
class SelfCalibration:
    """The errors of a rig's calibration, as a filter had them at one moment."""

    clock: CameraClock
    imu: ImuIntrinsics
    cameras: np.ndarray  # (cameras, terms), as `calibration_error` describes
    noise: ImuNoise


class CalibrationHistory:
    """Takes snapshots of each filter in turn. `settled` is the last one that has proved sound."""

    def __init__(self) -> None:
        self.settled: SelfCalibration | None = None
        self._snapshots: deque[SelfCalibration] = deque(
            maxlen=_SNAPSHOTS_BEFORE + 1 + _SNAPSHOTS_AFTER
        )

    def add(self, filter_: Filter) -> None:
        cameras, noise = filter_.window.calibration.copy(), filter_.noise_estimator.lasting_noise
        self._snapshots.append(
            SelfCalibration(filter_.clock, filter_.state.intrinsics, cameras, noise)
        )
        if len(self._snapshots) == self._snapshots.maxlen:
            self.settled = self._snapshots[_SNAPSHOTS_BEFORE]

    def forget_filter(self) -> None:
        self._snapshots.clear()
