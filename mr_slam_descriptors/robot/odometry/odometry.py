"""Visual-inertial odometry, for one camera or two."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from mr_slam_descriptors.numerics.geometry import GRAVITY_M_S2, level_alignment, to_vector
from mr_slam_descriptors.protocol.records import ImuPreintegration
from mr_slam_descriptors.robot.odometry import inertial
from mr_slam_descriptors.robot.odometry.filter import Filter
from mr_slam_descriptors.robot.odometry.health import Health
from mr_slam_descriptors.robot.odometry.inertial import ImuState
from mr_slam_descriptors.robot.odometry.initialiser import MAX_SPAN_NS, Initialiser
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame, Tracker
from mr_slam_descriptors.robot.odometry.update import update
from mr_slam_descriptors.robot.odometry.window import Window
from mr_slam_descriptors.robot.odometry.zero_velocity import ZeroVelocityDetector
from mr_slam_descriptors.sensors.measurements import Frame
from mr_slam_descriptors.sensors.rig import ImuNoise, Rig

# Clones closer than this add cost and little parallax, so the frames between are only tracked.
CLONE_PERIOD_NS = 90_000_000
# Samples are interpolated across a gap. A longer limit saves sessions, but invents more motion.
_MAX_IMU_GAP_NS = 250_000_000
# The origin follows the robot at this distance, which keeps the covariance well conditioned.
_RECENTRE_M = 20.0

# These multiply the fields of ImuNoise. An accelerometer's noise, as measured at rest, leaves out
# vibration, scale error and misalignment.
_NOISE_INFLATION = (1.0, 4.0, 1.0, 1.0)


@dataclass(frozen=True)
class Estimate:
    """The odometry's pose and velocity at one frame."""

    stamp_ns: int
    T_odom_imu: np.ndarray  # (4, 4)
    v_odom: np.ndarray  # (3,), m/s
    w_imu: np.ndarray  # (3,), rad/s


class Odometry:
    """Estimates a pose for each frame from the images and the IMU. `process` is the algorithm.

    The odometry frame has z up. After a reset, it carries on from the last pose.
    """

    def __init__(self, rig: Rig, max_tracks: int, log: logging.Logger) -> None:
        noise = ImuNoise(*np.multiply(rig.imu_noise.as_array(), _NOISE_INFLATION))
        self.samples = SampleBuffer()
        self._T_odom_window = np.eye(4)
        self._rig, self._log = replace(rig, imu_noise=noise), log
        self._tracker = Tracker(rig.cameras, max_tracks)
        self._zero_velocity = ZeroVelocityDetector(rig.cameras[0].pixel_rad)
        self._initialiser = Initialiser(self._rig, self.samples)
        self._filter: Filter | None = None
        self._estimate: Estimate | None = None
        self._imu_ns: int | None = None  # of the last frame
        self._clone_ns = -CLONE_PERIOD_NS
        self._health = Health(0)

    @property
    def window(self) -> Window | None:
        """The filter's sliding window. Each initialisation makes a new one."""
        return self._filter.window if self._filter else None

    @property
    def trusted(self) -> bool:
        """Whether the images confirmed the last update."""
        return self._filter is not None and self._health.trusted

    @property
    def waiting_for(self) -> str | None:
        """What the odometry needs before it can initialise, or None if it is running."""
        if self._filter:
            return None
        if not self._initialiser.sees_corners:
            return "corners in the images, which are too dark, blurred or bare"
        return "the robot to accelerate or stand still, as it is not moving enough to start"

    def sample_time_ns(self, frame: Frame | TrackedFrame) -> int:
        """Return the time at which a frame was taken, on the IMU's clock."""
        if self._filter is None:
            return frame.stamp_ns
        return frame.stamp_ns + round(1e9 * self._filter.time_offset_s)

    def clone_pose(self, index: int) -> np.ndarray:
        """Return T_odom_imu of one of the window's clones."""
        assert self._filter
        return self._T_odom_window @ self._filter.window.T_odom_imu[index]

    def preintegrate(self, start: TrackedFrame, end: TrackedFrame) -> ImuPreintegration | None:
        """Preintegrate the IMU between two frames. Return None if the samples are gone."""
        start_ns, end_ns = self.sample_time_ns(start), self.sample_time_ns(end)
        known = self.samples.starts_by(start_ns) and self.samples.reaches(end_ns)
        if not (self._filter and known):
            return None
        state = self._integrate_from_rest(start_ns, end_ns, self._filter.state.bias)
        elapsed_s = (end.stamp_ns - start.stamp_ns) * 1e-9
        # Propagation has applied gravity, which a preintegrated measurement leaves out.
        v_gravity = np.array([0, 0, GRAVITY_M_S2 * elapsed_s])
        return ImuPreintegration(
            turn_rad=to_vector(state.T_odom_imu)[:3],
            velocity_m_s=state.v_odom + v_gravity,
            position_m=state.T_odom_imu[:3, 3] + v_gravity * elapsed_s / 2,
            bias=state.bias,
            noise=self._rig.imu_noise.as_array(),
        )

    def process(self, frame: Frame) -> Estimate | None:
        """Return the pose at a frame, or None until initialised. `samples` must reach the frame."""
        R_before_now = self._predict(frame)
        self._tracker.track(frame, R_before_now)
        if frame.stamp_ns >= self._clone_ns + CLONE_PERIOD_NS:
            self._clone_ns = frame.stamp_ns
            try:
                self._update(self._tracker.observe(frame))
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
        self._imu_ns, self._clone_ns = None, -CLONE_PERIOD_NS

    def _predict(self, frame: Frame) -> np.ndarray:
        """Propagate the state to a frame, and return the IMU's rotation since the last frame."""
        start_ns, end_ns = self._imu_ns, self.sample_time_ns(frame)
        if start_ns is not None and end_ns <= start_ns:
            return np.eye(3)
        self._imu_ns = end_ns
        if start_ns is None:
            return np.eye(3)
        gap_ns = self.samples.longest_gap_ns(start_ns, end_ns)
        if gap_ns > _MAX_IMU_GAP_NS:
            self.restart(f"the IMU was silent for {gap_ns * 1e-9:.2f} s")
            return np.eye(3)
        if self._filter is None:
            return self._integrate_from_rest(start_ns, end_ns, np.zeros(6)).T_odom_imu[:3, :3]
        R_before = self._filter.state.T_odom_imu[:3, :3]
        self._filter.predict(self.samples, end_ns)
        return R_before.T @ self._filter.state.T_odom_imu[:3, :3]

    def _integrate_from_rest(self, start_ns: int, end_ns: int, bias: np.ndarray) -> ImuState:
        """Propagate a state that starts at the origin, with no rotation and no velocity."""
        start = ImuState(start_ns, np.eye(4), np.zeros(3), bias)
        samples = self.samples.between(start_ns, end_ns)
        return inertial.propagate(start, samples, end_ns, self._rig.imu_noise)[0]

    def _update(self, tracked: TrackedFrame) -> None:
        """Update the filter with a frame's observations, or try to initialise it with them."""
        self.samples.forget_before(tracked.stamp_ns - MAX_SPAN_NS)
        stationary_since_ns = self._zero_velocity.stationary_since_ns(tracked)
        if self._filter is None:
            self._start(self._initialiser.add_frame(tracked, stationary_since_ns))
            return
        self._filter.add_clone(tracked)
        result = update(self._filter, stationary_since_ns)
        self._tracker.drop(result.ids[~result.inliers])
        if reason := self._health.failure(self._filter, result, tracked.stamp_ns):
            self.restart(reason)
        elif np.linalg.norm(self._filter.state.T_odom_imu[:3, 3]) > _RECENTRE_M:
            self._T_odom_window[:3, 3] += self._T_odom_window[:3, :3] @ self._filter.recentre()

    def _start(self, filter_: Filter | None) -> None:
        """Adopt the initialiser's filter, if any, and join its frame to the last pose."""
        self._filter, self._health = filter_, Health(self._clone_ns)
        if filter_ and self._estimate:
            self._T_odom_window = level_alignment(
                self._estimate.T_odom_imu, filter_.state.T_odom_imu
            )

    def restart(self, reason: str) -> None:
        """Discard the filter, and wait until a new one can be initialised."""
        if self._filter:
            self._log.warning("odometry is starting again: %s", reason)
        self._filter, self._initialiser = None, Initialiser(self._rig, self.samples)
        self._zero_velocity = ZeroVelocityDetector(self._rig.cameras[0].pixel_rad)
