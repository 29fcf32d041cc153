"""Visual-inertial odometry, for one camera or two."""

import logging
from dataclasses import replace

import numpy as np

from mr_slam_descriptors.numerics.geometry import GRAVITY_M_S2, level_alignment, pose, to_vector
from mr_slam_descriptors.protocol.faults import Fault
from mr_slam_descriptors.protocol.records import ImuPreintegration
from mr_slam_descriptors.robot.odometry import inertial
from mr_slam_descriptors.robot.odometry.estimate import Estimate, Uncertainty
from mr_slam_descriptors.robot.odometry.filter import Filter
from mr_slam_descriptors.robot.odometry.health import (
    BLIND,
    CONTRADICTED,
    DENIED,
    UNSCALED,
    Doubt,
    Health,
)
from mr_slam_descriptors.robot.odometry.imu_intrinsics import ImuIntrinsics
from mr_slam_descriptors.robot.odometry.inertial import ImuState
from mr_slam_descriptors.robot.odometry.initialiser import MAX_SPAN_NS, Initialiser
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.self_calibration import CalibrationHistory
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame, Tracker
from mr_slam_descriptors.robot.odometry.update import can_wait, update
from mr_slam_descriptors.robot.odometry.window import Window
from mr_slam_descriptors.robot.odometry.zero_velocity import ZeroVelocityDetector
from mr_slam_descriptors.sensors.measurements import Frame, Playtime
from mr_slam_descriptors.sensors.rig import Rig

# Clones closer than this add cost and little parallax, so the frames between are at most tracked.
CLONE_PERIOD_NS = 90_000_000
# Samples are interpolated across a gap. A longer limit saves sessions, but invents more motion.
_MAX_IMU_GAP_NS = 250_000_000
_SPECTRUM_PERIOD_NS = 1_000_000_000  # a longer time measures noise better, but notices it later
# The origin follows the robot at this distance, which keeps the covariance well conditioned.
_RECENTRE_M = 20.0
_USUAL_WAIT_NS = 5_000_000_000  # for a start; a longer wait is reported with its cause
_BLIND_RATE = 0.1  # in rad/s and m/s: how much faster than before a robot may move between sessions

_NEEDS = {
    BLIND: "corners in the images, which are too dark, blurred or bare",
    UNSCALED: "the robot to accelerate or stand still, as it is not moving enough to start",
    CONTRADICTED: "the images to agree with the IMU; if this lasts, run `mr-slam check`",
}


class Odometry:
    """Estimates a pose for each frame from the images and the IMU. `process` is the algorithm.

    The odometry frame has z up. After a reset, it carries on from the last pose.
    """

    def __init__(self, rig: Rig, max_tracks: int, log: logging.Logger) -> None:
        self.samples = SampleBuffer()
        self._T_odom_window, self._window_covariance = np.eye(4), np.zeros((6, 6))
        self._rig, self._log = rig, log
        self._tracker = Tracker(rig.cameras, max_tracks)
        self._zero_velocity = ZeroVelocityDetector(rig.cameras[0].pixel_rad)
        self._initialiser = Initialiser(self._rig, self.samples)
        self._filter: Filter | None = None
        self.calibration = CalibrationHistory()
        self._estimate: Estimate | None = None
        self._playtime, self._estimate_age_ns = Playtime(), 0  # the latter is of the last estimate
        self._restart_cause: Doubt | None = None
        self._waiting_since_ns: int | None = None
        self._imu_ns: int | None = None  # of the last frame
        self._clone_ns = -CLONE_PERIOD_NS
        self._R_tracked_now = np.eye(3)  # the IMU's rotation since the last frame that was tracked
        self._waited = False  # the last clone had no update
        self._health, self._spectrum_ns = Health(0), 0

    @property
    def window(self) -> Window | None:
        """The filter's sliding window. Each initialisation makes a new one."""
        return self._filter.window if self._filter else None

    @property
    def trusted(self) -> bool:
        """Whether the images confirmed the last update."""
        return self._filter is not None and self._health.trusted

    @property
    def doubt(self) -> Doubt | None:
        """Why the last frame has no pose, or one that cannot be trusted.

        The usual wait at the very start is no doubt. After a restart, it has the restart's cause.
        """
        if self._filter:
            return self._health.doubt
        if self._clone_ns - (self._waiting_since_ns or self._clone_ns) < _USUAL_WAIT_NS:
            return self._restart_cause
        return self._initialiser.doubt

    @property
    def waiting_for(self) -> str | None:
        """What the odometry needs before it can initialise, or None if it is running."""
        return None if self._filter else _NEEDS[self._initialiser.doubt]

    def sample_time_ns(self, frame: Frame | TrackedFrame) -> int:
        """Return the time at which a frame was taken, on the IMU's clock."""
        return (self._filter or self._initialiser).clock.imu_time_ns(frame)

    def clone_stamp_ns(self, index: int) -> int:
        """Return the stamp of one of the window's clones, without its jitter."""
        assert self._filter
        return self._filter.clock.steady_stamp_ns(self._filter.window.clones[index])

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
        state = self._integrate_from_rest(start_ns, end_ns, self._filter.state.intrinsics)
        elapsed_s = (end_ns - start_ns) * 1e-9
        # Propagation has applied gravity, which a preintegrated measurement leaves out.
        v_gravity = np.array([0, 0, GRAVITY_M_S2 * elapsed_s])
        return ImuPreintegration(
            turn_rad=to_vector(state.T_odom_imu)[:3],
            velocity_m_s=state.v_odom + v_gravity,
            position_m=state.T_odom_imu[:3, 3] + v_gravity * elapsed_s / 2,
            bias=state.intrinsics.bias,
            noise=self._filter.noise_estimator.lasting_noise.as_array(),
        )

    def process(self, frame: Frame) -> Estimate | None:
        """Return the pose at a frame, or None until initialised. `samples` must reach the frame."""
        self._playtime.advance(frame.stamp_ns)
        self._R_tracked_now = self._R_tracked_now @ self._predict(frame)
        is_clone = frame.stamp_ns >= self._clone_ns + CLONE_PERIOD_NS
        if is_clone or not (self._filter and self._tracker.can_skip_frames):
            self._tracker.track(frame, self._R_tracked_now)
            self._R_tracked_now = np.eye(3)
        if is_clone:
            self._clone_ns = frame.stamp_ns
            try:
                self._update(self._tracker.observe(frame))
            except np.linalg.LinAlgError:
                self.restart("the tracks gave singular equations")
        if self._filter is None:
            return None
        self._estimate = self._estimate_at(frame.stamp_ns, self._filter)
        self._estimate_age_ns = self._playtime.elapsed_ns
        if np.abs(self._filter.state.T_odom_imu[:3, 3]).max() > _RECENTRE_M:
            self._recentre(self._filter, self._estimate)
        return self._estimate

    def rewind(self) -> None:
        """Forget all stamps, as the sensors' clock has stepped back."""
        self.restart("the clock stepped back", Fault.INTERRUPTED_FRAMES)
        self.samples.clear()
        self._waiting_since_ns = None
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
            self.restart(f"the IMU was silent for {gap_ns * 1e-9:.2f} s", Fault.INTERRUPTED_FRAMES)
            self._waiting_since_ns = None
            return np.eye(3)
        if self._filter is None:
            return self._integrate_from_rest(start_ns, end_ns, ImuIntrinsics()).T_odom_imu[:3, :3]
        R_before = self._filter.state.T_odom_imu[:3, :3]
        self._filter.predict(self.samples, end_ns)
        return R_before.T @ self._filter.state.T_odom_imu[:3, :3]

    def _integrate_from_rest(
        self, start_ns: int, end_ns: int, intrinsics: ImuIntrinsics
    ) -> ImuState:
        """Propagate a state that starts at the origin, with no rotation and no velocity."""
        start = ImuState(start_ns, np.eye(4), np.zeros(3), intrinsics)
        samples = self.samples.between(start_ns, end_ns)
        return inertial.propagate(start, samples, end_ns, self._rig.imu_noise)[0]

    def _update(self, tracked: TrackedFrame) -> None:
        """Update the filter with a frame's observations, or try to initialise it with them."""
        self.samples.forget_before(self.sample_time_ns(tracked) - 2 * MAX_SPAN_NS)
        stationary_since_ns = self._zero_velocity.stationary_since_ns(tracked)
        if self._filter is None:
            self._start(self._initialiser.add_frame(tracked, stationary_since_ns))
            return
        if (now_ns := self._filter.state.stamp_ns) >= self._spectrum_ns + _SPECTRUM_PERIOD_NS:
            self._spectrum_ns = now_ns
            recent = self.samples.between(now_ns - _SPECTRUM_PERIOD_NS, now_ns)
            self._filter.noise_estimator.add_samples(recent)
            if self._health.trusted:
                self.calibration.add(self._filter)
        at_rest = stationary_since_ns is not None or self._filter.barely_moves
        self._filter.add_clone(tracked, at_rest)
        self._waited = (
            not self._waited
            and self._health.trusted
            and stationary_since_ns is None
            and can_wait(self._filter)
        )
        if self._waited:
            return
        result = update(self._filter, stationary_since_ns, at_rest)
        self._tracker.drop(result.ids[~result.inliers])
        if doubt := self._health.failure(self._filter, result, tracked.stamp_ns):
            if doubt == DENIED and stationary_since_ns:
                self._take_back_motion(self._filter.window, stationary_since_ns)
            self.restart(doubt.reason, doubt.fault)

    def _estimate_at(self, stamp_ns: int, filter_: Filter) -> Estimate:
        state, T = filter_.state, self._T_odom_window
        gyro_variance = filter_.noise_estimator.rate_variance
        uncertainty = Uncertainty(
            filter_.motion_covariance.copy(), T, self._window_covariance, gyro_variance
        )
        return Estimate(
            stamp_ns, T @ state.T_odom_imu, T[:3, :3] @ state.v_odom, filter_.w_imu, uncertainty
        )

    def _recentre(self, filter_: Filter, now: Estimate) -> None:
        """Move the filter's origin to the robot."""
        self._window_covariance = now.inherited_covariance()
        self._T_odom_window = self._T_odom_window @ pose(np.eye(3), filter_.recentre())

    def _take_back_motion(self, window: Window, since_ns: int) -> None:
        """Make the next session start where the robot was when the images came to rest."""
        assert self._estimate
        index = sum(clone.stamp_ns < since_ns for clone in window.clones)
        self._estimate = replace(self._estimate, T_odom_imu=self.clone_pose(index))

    def _start(self, filter_: Filter | None) -> None:
        """Adopt the initialiser's filter, if any, and join its frame to the last pose."""
        self._filter, self._health = filter_, Health(self._clone_ns)
        self._spectrum_ns = self._clone_ns
        self._waiting_since_ns = None if filter_ else self._waiting_since_ns or self._clone_ns
        if filter_ and (last := self._estimate):
            self._T_odom_window = level_alignment(last.T_odom_imu, filter_.state.T_odom_imu)
            blind_s = (self._playtime.elapsed_ns - self._estimate_age_ns) * 1e-9
            rates = np.repeat([np.linalg.norm(last.w_imu), np.linalg.norm(last.v_odom)], 3)
            self._window_covariance = last.inherited_covariance(
                (blind_s * (rates + _BLIND_RATE)) ** 2
            )

    def restart(self, reason: str, fault: Fault = Fault.CONTRADICTED_FRAMES) -> None:
        """Discard the filter, and wait for a new one. The frames until then count as `fault`."""
        if self._filter:
            self._log.warning("odometry is starting again: %s", reason)
            self._restart_cause = Doubt(fault, reason)
        self.calibration.forget_filter()
        self._filter = None
        self._initialiser = Initialiser(self._rig, self.samples, self.calibration.settled)
        self._zero_velocity = ZeroVelocityDetector(self._rig.cameras[0].pixel_rad)
