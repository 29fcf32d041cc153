"""Visual-inertial odometry, for one camera or two."""

import logging
from dataclasses import astuple, dataclass, replace

import numpy as np

from mr_slam_descriptors.numerics.geometry import GRAVITY_M_S2, level_alignment, to_vector
from mr_slam_descriptors.protocol.records import ImuPreintegration
from mr_slam_descriptors.robot.odometry import inertial
from mr_slam_descriptors.robot.odometry.filter import Filter
from mr_slam_descriptors.robot.odometry.health import Health
from mr_slam_descriptors.robot.odometry.inertial import ImuState
from mr_slam_descriptors.robot.odometry.initialiser import MAX_SPAN_NS, Initialiser
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.stillness import StillnessDetector
from mr_slam_descriptors.robot.odometry.tracker import Tracker, View
from mr_slam_descriptors.robot.odometry.update import update
from mr_slam_descriptors.robot.odometry.window import Window
from mr_slam_descriptors.sensors.measurements import Frame
from mr_slam_descriptors.sensors.rig import ImuNoise, Rig

# Views closer than this add cost and little parallax, so the frames between are only tracked.
VIEW_PERIOD_NS = 90_000_000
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
    w_imu: np.ndarray  # (3,), rad/s


class Odometry:
    """Its frame is level, and carries on from the last pose when it has to start again."""

    def __init__(self, rig: Rig, max_tracks: int, log: logging.Logger) -> None:
        noise = ImuNoise(*np.multiply(astuple(rig.imu_noise), _NOISE_MARGINS))
        self.samples = SampleBuffer()
        self._T_odom_window = np.eye(4)
        self._rig, self._log = replace(rig, imu_noise=noise), log
        self._tracker = Tracker(rig.cameras, max_tracks)
        self._stillness = StillnessDetector(rig.cameras[0].pixel_rad)
        self._initialiser = Initialiser(self._rig, self.samples)
        self._filter: Filter | None = None
        self._estimate: Estimate | None = None
        self._imu_ns: int | None = None  # of the last frame
        self._view_ns = -VIEW_PERIOD_NS
        self._health = Health(0)

    @property
    def window(self) -> Window | None:
        """The filter's recent views. Each start of the odometry has a window of its own."""
        return self._filter.window if self._filter else None

    @property
    def trusted(self) -> bool:
        """Whether the images bore out the last update."""
        return self._filter is not None and self._health.trusted

    @property
    def waiting_for(self) -> str | None:
        """What it lacks for a start."""
        if self._filter:
            return None
        if not self._initialiser.sees_corners:
            return "corners in the images, which are too dark, blurred or bare"
        return "the robot to accelerate or stand still, as it is not moving enough to start"

    def sample_time_ns(self, frame: Frame | View) -> int:
        """When the frame was taken, on the IMU's clock."""
        return frame.stamp_ns + (round(1e9 * self._filter.time_offset_s) if self._filter else 0)

    def view_pose(self, index: int) -> np.ndarray:
        """T_odom_imu of one of the window's views."""
        assert self._filter
        return self._T_odom_window @ self._filter.window.T_odom_imu[index]

    def preintegrate(self, start: View, end: View) -> ImuPreintegration | None:
        """None if the samples are already forgotten."""
        start_ns, end_ns = self.sample_time_ns(start), self.sample_time_ns(end)
        known = self.samples.starts_by(start_ns) and self.samples.reaches(end_ns)
        if not (self._filter and known):
            return None
        state = self._from_rest(start_ns, end_ns, self._filter.state.bias)
        elapsed_s, T = (end.stamp_ns - start.stamp_ns) * 1e-9, state.T_odom_imu
        fall = np.array([0, 0, GRAVITY_M_S2 * elapsed_s])
        turn_rad, noise = to_vector(T)[:3], astuple(self._rig.imu_noise)
        velocity, position = state.v_odom + fall, T[:3, 3] + fall * elapsed_s / 2
        return ImuPreintegration(turn_rad, velocity, position, state.bias, np.array(noise))

    def process(self, frame: Frame) -> Estimate | None:
        """The pose at `frame`, or None before the start. `samples` must reach the frame."""
        self._tracker.follow(frame, self._predict(frame))
        if frame.stamp_ns >= self._view_ns + VIEW_PERIOD_NS:
            self._view_ns = frame.stamp_ns
            try:
                self._correct(self._tracker.view(frame))
            except np.linalg.LinAlgError:
                self.restart("the tracks gave singular equations")
        if self._filter is None:
            return None
        state, T = self._filter.state, self._T_odom_window
        w_imu = self.samples.before(state.stamp_ns)[:3] - state.bias[:3]
        self._estimate = Estimate(
            frame.stamp_ns, T @ state.T_odom_imu, T[:3, :3] @ state.v_odom, w_imu
        )
        return self._estimate

    def rewind(self) -> None:
        """Forget all stamps, as the sensors' clock has stepped back."""
        self.restart("the clock stepped back")
        self.samples.clear()
        self._imu_ns, self._view_ns = None, -VIEW_PERIOD_NS

    def _predict(self, frame: Frame) -> np.ndarray:
        """Carry the state to `frame`, and return how the IMU turned on the way."""
        start_ns, end_ns = self._imu_ns, self.sample_time_ns(frame)
        if start_ns is not None and end_ns <= start_ns:
            return np.eye(3)
        self._imu_ns = end_ns
        if start_ns is None:
            return np.eye(3)
        if (gap_ns := self.samples.longest_gap_ns(start_ns, end_ns)) > _MAX_IMU_GAP_NS:
            self.restart(f"the IMU was silent for {gap_ns * 1e-9:.2f} s")
            return np.eye(3)
        if self._filter is None:
            return self._from_rest(start_ns, end_ns, np.zeros(6)).T_odom_imu[:3, :3]
        R_before = self._filter.state.T_odom_imu[:3, :3]
        self._filter.predict(self.samples, end_ns)
        return R_before.T @ self._filter.state.T_odom_imu[:3, :3]

    def _from_rest(self, start_ns: int, end_ns: int, bias: np.ndarray) -> ImuState:
        start = ImuState(start_ns, np.eye(4), np.zeros(3), bias)
        samples = self.samples.between(start_ns, end_ns)
        return inertial.propagate(start, samples, end_ns, self._rig.imu_noise)[0]

    def _correct(self, view: View) -> None:
        self.samples.forget_before(view.stamp_ns - MAX_SPAN_NS)
        still_since_ns = self._stillness.still_since_ns(view)
        if self._filter is None:
            self._start(self._initialiser.add_view(view, still_since_ns))
            return
        self._filter.add_view(view)
        verdict = update(self._filter, still_since_ns)
        self._tracker.drop(verdict.ids[~verdict.agreed])
        if reason := self._health.failure(self._filter, verdict, view.stamp_ns):
            self.restart(reason)
        elif np.linalg.norm(self._filter.state.T_odom_imu[:3, 3]) > _RECENTRE_M:
            self._T_odom_window[:3, 3] += self._T_odom_window[:3, :3] @ self._filter.recentre()

    def _start(self, started: Filter | None) -> None:
        self._filter, self._health = started, Health(self._view_ns)
        if started and self._estimate:
            self._T_odom_window = level_alignment(
                self._estimate.T_odom_imu, started.state.T_odom_imu
            )

    def restart(self, reason: str) -> None:
        """Give up the filter, and wait until the views determine a new one."""
        if self._filter:
            self._log.warning("odometry is starting again: %s", reason)
        self._filter, self._initialiser = None, Initialiser(self._rig, self.samples)
        self._stillness = StillnessDetector(self._rig.cameras[0].pixel_rad)
