"""A robot's own odometry, in place of ours. The images only add tracks to its poses.

Those poses pass through unchanged. They are seldom good to a pixel, so the window, from which
tracks get their ranges, holds a copy that is bent to fit the images.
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
from mr_slam_descriptors.robot.odometry.inertial import correct_poses
from mr_slam_descriptors.robot.odometry.odometry import VIEW_PERIOD_NS, Estimate
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.tracker import Tracker, View
from mr_slam_descriptors.robot.odometry.window import LENGTH, Fit, Window
from mr_slam_descriptors.sensors.measurements import Frame
from mr_slam_descriptors.sensors.rig import Rig

_MAX_GAP_S = 0.5
# A step beyond these is no motion: the odometry was reset.
_JUMP_M, _MAX_M_S = 0.3, 30.0
_JUMP_RAD, _MAX_RAD_S = 0.2, 6.0
# How far the copy may bend: in rad and m, between two views and overall.
_STEP_ERRORS, _POSE_ERRORS = np.repeat([0.005, 0.005], 3), np.repeat([0.05, 0.3], 3)
_MAX_STEP = 30 * _POSE_ERRORS  # a Gauss-Newton step beyond this comes of rounding, not of images
_MIN_CLEARANCE = 1e-3  # of a landmark from a camera, as a share of its depth at its anchor
_STRAY_ERROR = 4.0  # times the noise: such a track follows no fixed point


class ExternalOdometry:
    """It stands in for `Odometry`, with `PoseSample`s for the IMU's."""

    trusted = True
    waiting_for = None

    def __init__(self, rig: Rig, max_tracks: int, log: logging.Logger) -> None:
        self.samples = SampleBuffer()
        self.window: Window | None = None
        self._cameras, self._log = rig.cameras, log
        self._tracker = Tracker(rig.cameras, max_tracks)
        self._given = np.zeros((0, 4, 4))  # per view
        self._last: Estimate | None = None

    def sample_time_ns(self, frame: Frame) -> int:
        return frame.stamp_ns

    def view_pose(self, index: int) -> np.ndarray:
        return self._given[index]

    def preintegrate(self, start: View, end: View) -> None:
        return None

    def process(self, frame: Frame) -> Estimate | None:
        """The pose at `frame`, or None in a gap. `samples` must reach the frame."""
        last, self._last = self._last, self._interpolate(frame.stamp_ns)
        self.samples.forget_before(frame.stamp_ns)
        if (now := self._last) is None:
            return None
        step = inverse(last.T_odom_imu) @ now.T_odom_imu if last else np.eye(4)
        if last and _is_jump(step, (now.stamp_ns - last.stamp_ns) * 1e-9):
            self.restart("it jumped")
        self._tracker.follow(frame, step[:3, :3])
        if not self.window or frame.stamp_ns >= self.window.views[-1].stamp_ns + VIEW_PERIOD_NS:
            self._add_view(self._tracker.view(frame), now.T_odom_imu)
        return now

    def rewind(self) -> None:
        self.restart("the clock stepped back")
        self.samples.clear()
        self._last = None

    def _interpolate(self, stamp_ns: int) -> Estimate | None:
        rows = self.samples.between(stamp_ns, stamp_ns)[[0, -1]]
        (early_s, late_s), (before, after) = rows[:, 0], from_row(rows[:, 1:])
        step, span_s = inverse(before) @ after, late_s - early_s
        if early_s < 0 and (span_s > _MAX_GAP_S or _is_jump(step, span_s)):
            self.restart("it jumped" if span_s <= _MAX_GAP_S else f"it was silent {span_s:.1f} s")
            return None
        rate = to_vector(step) / max(span_s, 1e-9)
        T_odom_imu = before @ from_vector(-early_s * rate)
        return Estimate(stamp_ns, T_odom_imu, before[:3, :3] @ rate[3:], rate[:3])

    def _add_view(self, view: View, T_odom_imu: np.ndarray) -> None:
        if (window := self.window) is None:
            self.window, self._given = Window(self._cameras), T_odom_imu[None]
            self.window.append(view, T_odom_imu)
            return
        window.append(view, window.T_odom_imu[-1] @ inverse(self._given[-1]) @ T_odom_imu)
        self._given = np.concatenate([self._given, T_odom_imu[None]])[-LENGTH:]
        if len(window.views) > LENGTH:
            window.drop_oldest()
        try:
            for _ in range(2):
                stray_ids = _bend(window, self._given)
        except np.linalg.LinAlgError:
            window.T_odom_imu = self._given.copy()  # the best that is known without the images
        else:
            self._tracker.drop(stray_ids)

    def restart(self, reason: str) -> None:
        """End the session. The next frame starts another."""
        if self.window:
            self._log.warning("a new session starts for the robot's own odometry: %s", reason)
        self.window = None


def _is_jump(step: np.ndarray, elapsed_s: float) -> bool:
    too_far = np.linalg.norm(step[:3, 3]) > _JUMP_M + _MAX_M_S * elapsed_s
    return bool(too_far or angle_rad(step) > _JUMP_RAD + _MAX_RAD_S * elapsed_s)


@np.errstate(invalid="ignore")  # a fit that has failed may be infinite
def _is_clear_of_cameras(window: Window, fit: Fit) -> np.ndarray:
    """Whether each landmark keeps its distance from the cameras that observe it.

    A false match can put one at a camera's centre, where its Jacobian drowns the rest in rounding.
    """
    cameras = window.T_odom_cam
    anchors, (x, y, inverse_depths) = cameras[fit.anchors, 0, :3], fit.points.T
    rays = anchors[:, :, 0] * x[:, None] + anchors[:, :, 1] * y[:, None] + anchors[:, :, 2]
    baselines = anchors[:, None, None, :, 3] - cameras[:, :, :3, 3]
    offsets = rays[:, None, None] + inverse_depths[:, None, None, None] * baselines
    near = np.linalg.norm(offsets, axis=-1) < _MIN_CLEARANCE
    return ~(near & np.isfinite(fit.bearings[..., 0])).any(axis=(1, 2))


def _bend(window: Window, given: np.ndarray) -> np.ndarray:
    """One Gauss-Newton step on the window's poses. Returns the tracks that fit no point."""
    origin, given = given[-1, :3, 3], given.copy()  # errors turn about it, so it must be near
    given[:, :3, 3] -= origin
    window.T_odom_imu[:, :3, 3] -= origin
    rows = np.flatnonzero(window.seen.sum(axis=1) >= 2)
    fit = window.triangulate(window.bearings[rows])
    sound = np.isfinite(fit.errors_rad + fit.deviations) & _is_clear_of_cameras(window, fit)
    fit, ids = fit.subset(sound), window.ids[rows[sound]]
    scale = max(np.median(fit.errors_rad) if len(fit) else 0, window.noise_rad)
    equations, _, _ = window.normal_equations(fit, 1 / (1 + (fit.errors_rad / scale) ** 2))
    images = equations[window.lenses.size : -1, window.lenses.size :]

    steps = np.diff(np.eye(len(given)), axis=0)
    prior = np.kron(steps.T @ steps, np.diag(_STEP_ERRORS**-2))
    prior += np.diag(np.tile(_POSE_ERRORS**-2, len(given)))
    offsets = to_vector(given @ inverse(window.T_odom_imu)).ravel()
    errors = np.linalg.solve(images[:, :-1] + prior, images[:, -1] + prior @ offsets)
    if not (np.abs(errors.reshape(-1, 6)) < _MAX_STEP).all():
        raise np.linalg.LinAlgError("the step has diverged")
    correct_poses(window.T_odom_imu, errors.reshape(-1, 6))
    window.T_odom_imu[:, :3, 3] += origin
    return ids[fit.errors_rad > _STRAY_ERROR * scale]
