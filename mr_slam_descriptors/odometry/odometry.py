"""Visual-inertial odometry, for one camera or two."""

import logging
from dataclasses import astuple, dataclass, replace

import numpy as np

from mr_slam_descriptors.geometry import level_alignment
from mr_slam_descriptors.odometry import inertial
from mr_slam_descriptors.odometry.filter import Filter
from mr_slam_descriptors.odometry.health import Health
from mr_slam_descriptors.odometry.inertial import ImuBuffer, ImuState
from mr_slam_descriptors.odometry.initialiser import MAX_SPAN_NS, Initialiser
from mr_slam_descriptors.odometry.stillness import StillnessDetector
from mr_slam_descriptors.odometry.tracker import Tracker, View
from mr_slam_descriptors.odometry.update import update
from mr_slam_descriptors.odometry.window import Window
from mr_slam_descriptors.sensors import Frame, ImuNoise, Rig

# Views closer than this add cost and little parallax, so the frames between are only tracked.
_VIEW_PERIOD_NS = 90_000_000
_MAX_IMU_GAP_NS = 250_000_000
_RECENTRE_M = 20.0

# Factors on the fields of ImuNoise. An accelerometer's noise, as measured at rest, leaves out
# vibration, scale error and misalignment.
_NOISE_MARGINS = (1.0, 4.0, 1.0, 1.0)


@dataclass(frozen=True)
class Estimate:
    stamp_ns: int
    T_odom_imu: np.ndarray  # (4, 4)
    v_odom: np.ndarray  # (3,), m/s


class Odometry:
    """Its frame is level, and carries on from the last pose when it has to start again."""

    def __init__(self, rig: Rig, max_tracks: int, log: logging.Logger) -> None:
        self.imu_noise = ImuNoise(*np.multiply(astuple(rig.imu_noise), _NOISE_MARGINS))
        self.imu = ImuBuffer()
        self.T_odom_window = np.eye(4)
        self._rig, self._log = replace(rig, imu_noise=self.imu_noise), log
        self._tracker = Tracker(rig.cameras, max_tracks)
        self._stillness = StillnessDetector(rig.cameras[0].pixel_rad)
        self._initialiser = Initialiser(self._rig, self.imu)
        self._filter: Filter | None = None
        self._estimate: Estimate | None = None
        self._imu_ns: int | None = None  # of the last frame
        self._view_ns = -_VIEW_PERIOD_NS
        self._health = Health(0)

    @property
    def window(self) -> Window | None:
        """The filter's recent views. Each start of the odometry has a window of its own."""
        return self._filter.window if self._filter else None

    @property
    def trusted(self) -> bool:
        """Whether the images bore out the last update."""
        return self._filter is not None and self._health.trusted

    def imu_time_ns(self, frame: Frame | View) -> int:
        """When the frame was taken, on the IMU's clock."""
        return frame.stamp_ns + (round(1e9 * self._filter.time_offset_s) if self._filter else 0)

    def integrate(self, start: View, end: View) -> ImuState | None:
        """Where the IMU alone, from rest at the origin, ends up. None if it no longer recalls."""
        start_ns, end_ns = self.imu_time_ns(start), self.imu_time_ns(end)
        if not (self._filter and self.imu.starts_by(start_ns) and self.imu.reaches(end_ns)):
            return None
        return self._from_rest(start_ns, end_ns, self._filter.state.bias)

    def process(self, frame: Frame) -> Estimate | None:
        """The pose at `frame`, or None before the start. `imu` must reach the frame's IMU time."""
        self._tracker.follow(frame, self._predict(frame))
        if frame.stamp_ns >= self._view_ns + _VIEW_PERIOD_NS:
            self._view_ns = frame.stamp_ns
            self._correct(self._tracker.view(frame))
        if self._filter is None:
            return None
        state, T = self._filter.state, self.T_odom_window
        self._estimate = Estimate(frame.stamp_ns, T @ state.T_odom_imu, T[:3, :3] @ state.v_odom)
        return self._estimate

    def rewind(self) -> None:
        """Forget all stamps, as the sensors' clock has stepped back."""
        self._restart("the clock stepped back")
        self.imu.clear()
        self._imu_ns, self._view_ns = None, -_VIEW_PERIOD_NS

    def _predict(self, frame: Frame) -> np.ndarray:
        """Carry the state to `frame`, and return how the IMU turned on the way."""
        start_ns, end_ns = self._imu_ns, self.imu_time_ns(frame)
        if start_ns is not None and end_ns <= start_ns:
            return np.eye(3)
        self._imu_ns = end_ns
        if start_ns is None:
            return np.eye(3)
        if (gap_ns := self.imu.longest_gap_ns(start_ns, end_ns)) > _MAX_IMU_GAP_NS:
            self._restart(f"the IMU was silent for {gap_ns * 1e-9:.2f} s")
            return np.eye(3)
        if self._filter is None:
            return self._from_rest(start_ns, end_ns, np.zeros(6)).T_odom_imu[:3, :3]
        R_before = self._filter.state.T_odom_imu[:3, :3]
        self._filter.predict(self.imu, end_ns)
        return R_before.T @ self._filter.state.T_odom_imu[:3, :3]

    def _from_rest(self, start_ns: int, end_ns: int, bias: np.ndarray) -> ImuState:
        start = ImuState(start_ns, np.eye(4), np.zeros(3), bias)
        samples = self.imu.between(start_ns, end_ns)
        return inertial.propagate(start, samples, end_ns, self._rig.imu_noise)[0]

    def _correct(self, view: View) -> None:
        self.imu.forget_before(view.stamp_ns - MAX_SPAN_NS)
        still_since_ns = self._stillness.still_since_ns(view)
        if self._filter is None:
            self._start(self._initialiser.add_view(view, still_since_ns))
            return
        self._filter.add_view(view)
        verdict = update(self._filter, still_since_ns)
        self._tracker.drop(verdict.ids[~verdict.agreed])
        if reason := self._health.failure(self._filter, verdict, view.stamp_ns):
            self._restart(reason)
        elif np.linalg.norm(self._filter.state.T_odom_imu[:3, 3]) > _RECENTRE_M:
            self.T_odom_window[:3, 3] += self.T_odom_window[:3, :3] @ self._filter.recentre()

    def _start(self, started: Filter | None) -> None:
        self._filter, self._health = started, Health(self._view_ns)
        if started and self._estimate:
            self.T_odom_window = level_alignment(
                self._estimate.T_odom_imu, started.state.T_odom_imu
            )

    def _restart(self, reason: str) -> None:
        if self._filter:
            self._log.warning("odometry is starting again: %s", reason)
        self._filter, self._initialiser = None, Initialiser(self._rig, self.imu)
        self._stillness = StillnessDetector(self._rig.cameras[0].pixel_rad)
