"""Visual-inertial odometry, for one camera or two."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from mr_slam_descriptors.geometry import level_alignment
from mr_slam_descriptors.odometry import inertial
from mr_slam_descriptors.odometry.filter import Filter
from mr_slam_descriptors.odometry.inertial import ImuBuffer, ImuState
from mr_slam_descriptors.odometry.initialiser import MAX_SPAN_NS, Initialiser
from mr_slam_descriptors.odometry.stillness import StillnessDetector
from mr_slam_descriptors.odometry.tracker import Tracker, View
from mr_slam_descriptors.odometry.window import Window
from mr_slam_descriptors.sensors import Frame, Rig

# Views closer than this add cost and little parallax, so the frames between are only tracked.
_VIEW_PERIOD_NS = 90_000_000
_MAX_IMU_GAP_S = 0.25
_MAX_BLIND_NS = 2_000_000_000
_RECENTRE_M = 20.0

# A data sheet's noise leaves out vibration, scale error and misalignment.
_WHITE_NOISE_MARGIN = 2.0


@dataclass(frozen=True)
class Estimate:
    stamp_ns: int
    T_odom_imu: np.ndarray  # (4, 4)
    v_odom: np.ndarray  # (3,), m/s


class Odometry:
    """Its frame is level, and carries on from the last pose when it has to start again."""

    def __init__(self, rig: Rig, max_tracks: int, log: logging.Logger) -> None:
        noise = replace(
            rig.imu_noise,
            gyroscope_noise_density=rig.imu_noise.gyroscope_noise_density * _WHITE_NOISE_MARGIN,
            accelerometer_noise_density=rig.imu_noise.accelerometer_noise_density
            * _WHITE_NOISE_MARGIN,
        )
        self.imu = ImuBuffer()
        self.T_odom_window = np.eye(4)
        self._rig, self._log = replace(rig, imu_noise=noise), log
        self._tracker = Tracker(rig.cameras, max_tracks)
        self._stillness = StillnessDetector(rig.cameras[0].focal_px)
        self._initialiser = Initialiser(self._rig, self.imu)
        self._filter: Filter | None = None
        self._estimate: Estimate | None = None
        self._frame_ns: int | None = None
        self._next_view_ns = 0

    @property
    def window(self) -> Window | None:
        """The filter's recent views. Each start of the odometry has a window of its own."""
        return self._filter.window if self._filter else None

    def process(self, frame: Frame) -> Estimate | None:
        """The pose at `frame`, or None before the start. `imu` must reach past the frame."""
        self._tracker.follow(frame, self._predict(frame.stamp_ns))
        if frame.stamp_ns >= self._next_view_ns:
            self._next_view_ns = frame.stamp_ns + _VIEW_PERIOD_NS
            self._correct(self._tracker.view(frame))
        if self._filter is None:
            return None
        state, T = self._filter.state, self.T_odom_window
        self._estimate = Estimate(frame.stamp_ns, T @ state.T_odom_imu, T[:3, :3] @ state.v_odom)
        return self._estimate

    def _predict(self, stamp_ns: int) -> np.ndarray:
        """Carry the state to `stamp_ns`, and return how the IMU turned on the way."""
        start_ns, self._frame_ns = self._frame_ns, stamp_ns
        if start_ns is None:
            return np.eye(3)
        samples = self.imu.between(start_ns, stamp_ns)
        self.imu.forget_before(stamp_ns - MAX_SPAN_NS)
        if (gap_s := np.diff(samples[:, 0]).max()) > _MAX_IMU_GAP_S:
            self._restart(f"the IMU was silent for {gap_s:.2f} s")
            return np.eye(3)
        if self._filter and stamp_ns - self._filter.supported_ns > _MAX_BLIND_NS:
            self._restart(f"the images gave no support for {_MAX_BLIND_NS * 1e-9:.0f} s")
        if self._filter is None:
            start = ImuState(start_ns, np.eye(4), np.zeros(3), np.zeros(6))
            end, _, _ = inertial.propagate(start, samples, stamp_ns, self._rig.imu_noise)
            return end.T_odom_imu[:3, :3]
        R_before = self._filter.state.T_odom_imu[:3, :3]
        self._filter.predict(samples, stamp_ns)
        return R_before.T @ self._filter.state.T_odom_imu[:3, :3]

    def _correct(self, view: View) -> None:
        still_since_ns = self._stillness.still_since_ns(view)
        if self._filter is None:
            self._filter = self._initialiser.add_view(view, still_since_ns)
            if self._filter and self._estimate:
                T_window_imu = self._filter.state.T_odom_imu
                self.T_odom_window = level_alignment(self._estimate.T_odom_imu, T_window_imu)
            return
        self._filter.add_view(view)
        self._tracker.drop(self._filter.update(still=still_since_ns is not None))
        if np.linalg.norm(self._filter.state.T_odom_imu[:3, 3]) > _RECENTRE_M:
            self.T_odom_window[:3, 3] += self.T_odom_window[:3, :3] @ self._filter.recentre()

    def _restart(self, reason: str) -> None:
        if self._filter:
            self._log.warning("odometry is starting again: %s", reason)
        self._filter, self._initialiser = None, Initialiser(self._rig, self.imu)
        self._stillness = StillnessDetector(self._rig.cameras[0].focal_px)
