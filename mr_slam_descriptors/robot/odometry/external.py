"""Uses a robot's own odometry in place of ours. The images only add tracks to its poses.

Those poses pass through unchanged. They are seldom good to a pixel, so the window, in which tracks
are triangulated, holds a copy of them that a small bundle adjustment fits to the images.
"""

import logging

import numpy as np

from mr_slam_descriptors.numerics.geometry import (
    angle_rad,
    from_row,
    from_vector,
    inverse,
    to_vector,
)
from mr_slam_descriptors.numerics.robust import cauchy_weight
from mr_slam_descriptors.robot.odometry.estimate import Estimate
from mr_slam_descriptors.robot.odometry.inertial import correct_poses
from mr_slam_descriptors.robot.odometry.odometry import CLONE_PERIOD_NS
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame, Tracker
from mr_slam_descriptors.robot.odometry.window import MAX_CLONES, LandmarkFit, Window
from mr_slam_descriptors.sensors.measurements import Frame
from mr_slam_descriptors.sensors.rig import Rig

# Poses are interpolated across a gap. A longer limit saves sessions, but invents more motion.
_MAX_GAP_S = 0.5
# A step beyond this margin plus this rate is too fast to be motion, so the odometry was reset.
_JUMP_M, _MAX_M_S = 0.3, 30.0
_JUMP_RAD, _MAX_RAD_S = 0.2, 6.0
# These priors, in rad and m, hold the copy to the given poses: between two clones, and overall.
# Looser ones fit the images better, but keep less of the given scale.
_STEP_SIGMAS = np.repeat([0.005, 0.005], 3)
_POSE_SIGMAS = np.repeat([0.05, 0.3], 3)
# A Gauss-Newton step beyond this comes from rounding, not from the images.
_MAX_STEP = 30 * _POSE_SIGMAS
# Each clone is refined again whenever another is added, so a few steps at a time are enough.
_GAUSS_NEWTON_STEPS = 2
# The least distance of a landmark from a camera, as a share of its depth at its anchor.
_MIN_CLEARANCE = 1e-3
# A track whose residual is this many widths of the Cauchy kernel follows no fixed point.
_OUTLIER_WIDTHS = 4.0


class ExternalOdometry:
    """Has the interface of `Odometry`, but takes `PoseSample`s in place of IMU samples."""

    trusted = True
    waiting_for = doubt = None

    def __init__(self, rig: Rig, max_tracks: int, log: logging.Logger) -> None:
        self.samples = SampleBuffer()
        self.window: Window | None = None
        self._rig, self._log = rig, log
        self._tracker = Tracker(rig.cameras, max_tracks)
        self._given = np.zeros((0, 4, 4))  # the given pose of each clone
        self._last: Estimate | None = None

    def sample_time_ns(self, frame: Frame) -> int:
        """Return the frame's own stamp, as no time offset is estimated."""
        return frame.stamp_ns

    def clone_stamp_ns(self, index: int) -> int:
        assert self.window
        return self.window.clones[index].stamp_ns

    def clone_pose(self, index: int) -> np.ndarray:
        """Return the given pose of one of the window's clones, not its refined copy."""
        return self._given[index]

    def preintegrate(self, start: TrackedFrame, end: TrackedFrame) -> None:
        """Return None, as there is no IMU."""
        return None

    def process(self, frame: Frame) -> Estimate | None:
        """Return the pose at a frame, or None in a gap. `samples` must reach the frame."""
        last, now = self._last, self._interpolate(frame.stamp_ns)
        self._last = now
        self.samples.forget_before(frame.stamp_ns)
        if now is None:
            return None
        step = inverse(last.T_odom_imu) @ now.T_odom_imu if last else np.eye(4)
        if last and _is_jump(step, (now.stamp_ns - last.stamp_ns) * 1e-9):
            self.restart("it jumped")
        self._tracker.track(frame, step[:3, :3])
        if not self.window or frame.stamp_ns >= self.window.clones[-1].stamp_ns + CLONE_PERIOD_NS:
            self._add_clone(self._tracker.observe(frame), now.T_odom_imu, now.w_imu)
        return now

    def rewind(self) -> None:
        """Forget all stamps, as the sensors' clock has stepped back."""
        self.restart("the clock stepped back")
        self.samples.clear()
        self._last = None

    def _interpolate(self, stamp_ns: int) -> Estimate | None:
        """Return the pose at a stamp. Across a gap or a jump, end the session and return None."""
        rows = self.samples.between(stamp_ns, stamp_ns)[[0, -1]]
        early_s, late_s = rows[:, 0]
        before, after = from_row(rows[:, 1:])
        step, span_s = inverse(before) @ after, late_s - early_s
        if early_s < 0 and (span_s > _MAX_GAP_S or _is_jump(step, span_s)):
            self.restart("it jumped" if span_s <= _MAX_GAP_S else f"it was silent {span_s:.1f} s")
            return None
        rate = to_vector(step) / max(span_s, 1e-9)
        T_odom_imu = before @ from_vector(-early_s * rate)
        return Estimate(stamp_ns, T_odom_imu, before[:3, :3] @ rate[3:], rate[:3])

    def _add_clone(self, tracked: TrackedFrame, T_odom_imu: np.ndarray, w_imu: np.ndarray) -> None:
        """Slide the window on to a new clone, refine its poses, and drop the outlier tracks."""
        if (window := self.window) is None:
            self.window, self._given = Window(self._rig), T_odom_imu[None]
            self.window.append(tracked, T_odom_imu, w_imu)
            return
        window.append(tracked, window.T_odom_imu[-1] @ inverse(self._given[-1]) @ T_odom_imu, w_imu)
        self._given = np.concatenate([self._given, T_odom_imu[None]])[-MAX_CLONES:]
        if len(window.clones) > MAX_CLONES:
            window.drop_oldest()
        try:
            for _ in range(_GAUSS_NEWTON_STEPS):
                outlier_ids = _refine_poses(window, self._given)
        except np.linalg.LinAlgError:
            window.T_odom_imu = self._given.copy()  # the best that is known without the images
        else:
            self._tracker.drop(outlier_ids)

    def restart(self, reason: str) -> None:
        """End the session. The next frame starts another."""
        if self.window:
            self._log.warning("a new session starts for the robot's own odometry: %s", reason)
        self.window = None


def _is_jump(step: np.ndarray, elapsed_s: float) -> bool:
    too_far = np.linalg.norm(step[:3, 3]) > _JUMP_M + _MAX_M_S * elapsed_s
    return bool(too_far or angle_rad(step) > _JUMP_RAD + _MAX_RAD_S * elapsed_s)


@np.errstate(invalid="ignore")  # a fit that has failed may be infinite
def _is_clear_of_cameras(window: Window, fit: LandmarkFit) -> np.ndarray:
    """Return whether each landmark keeps its distance from the cameras that observe it.

    A false match can put one at a camera's centre, where its Jacobian drowns the rest in rounding.
    """
    cameras = window.T_odom_cam
    anchors = cameras[fit.anchors, 0, :3]
    x, y, inverse_depths = fit.points.T
    rays = anchors[:, :, 0] * x[:, None] + anchors[:, :, 1] * y[:, None] + anchors[:, :, 2]
    baselines = anchors[:, None, None, :, 3] - cameras[:, :, :3, 3]
    offsets = rays[:, None, None] + inverse_depths[:, None, None, None] * baselines
    near = np.linalg.norm(offsets, axis=-1) < _MIN_CLEARANCE
    return ~(near & np.isfinite(fit.bearings[..., 0])).any(axis=(1, 2))


def _refine_poses(window: Window, given: np.ndarray) -> np.ndarray:
    """Take one Gauss-Newton step on the window's poses, and return the ids of outlier tracks."""
    # Rotation errors turn about the origin, so it is moved to the newest pose for the step.
    origin = given[-1, :3, 3]
    given = given.copy()
    given[:, :3, 3] -= origin
    window.T_odom_imu[:, :3, 3] -= origin
    rows = np.flatnonzero(window.observed.sum(axis=1) >= 2)
    fit = window.triangulate(window.bearings[rows])
    usable = np.isfinite(fit.residuals_rad + fit.inverse_depth_sigmas) & _is_clear_of_cameras(
        window, fit
    )
    fit, ids = fit.subset(usable), window.ids[rows[usable]]
    width_rad = max(np.median(fit.residuals_rad) if len(fit) else 0, window.noise_rad)
    weights = cauchy_weight((fit.residuals_rad / width_rad) ** 2)
    equations, _, _ = window.normal_equations(fit, weights)
    images = equations[window.calibration.size : -1, window.calibration.size :]

    steps = np.diff(np.eye(len(given)), axis=0)
    prior = np.kron(steps.T @ steps, np.diag(_STEP_SIGMAS**-2))
    prior += np.diag(np.tile(_POSE_SIGMAS**-2, len(given)))
    offsets = to_vector(given @ inverse(window.T_odom_imu)).ravel()
    errors = np.linalg.solve(images[:, :-1] + prior, images[:, -1] + prior @ offsets)
    if not (np.abs(errors.reshape(-1, 6)) < _MAX_STEP).all():
        raise np.linalg.LinAlgError("the step has diverged")
    correct_poses(window.T_odom_imu, errors.reshape(-1, 6))
    window.T_odom_imu[:, :3, 3] += origin
    return ids[fit.residuals_rad > _OUTLIER_WIDTHS * width_rad]
