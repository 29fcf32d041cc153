"""Chooses keyframes among the odometry's views, and describes their tracks."""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.camera import Camera
from mr_slam_descriptors.descriptors.patches import cut_patches, patch_sides_m
from mr_slam_descriptors.descriptors.student import Student
from mr_slam_descriptors.geometry import angle_rad, inverse
from mr_slam_descriptors.odometry.lens_error import correct_bearings
from mr_slam_descriptors.odometry.window import LENGTH, Window
from mr_slam_descriptors.protocol.records import Keyframe

# A view in the middle of the window has a settled pose, and parallax from both sides.
_LAG = LENGTH // 2
_JITTER_NS = 20_000_000
_RESTING_PERIOD_NS = 2_000_000_000
_MOVED_M, _TURNED_RAD = 0.02, 0.03
_MAX_RANGE_ERROR = 0.15


@dataclass(frozen=True)
class Survey:
    """The tracks of one view whose range is known."""

    ids: np.ndarray  # (N,)
    bearings: np.ndarray  # (N, 3), with the lens's error taken out
    ranges_m: np.ndarray  # (N,)
    range_errors: np.ndarray  # (N,): relative
    p_cam: (
        np.ndarray
    )  # (N, 3), with the lens's error left in, so that they project on their corners


def survey(window: Window, index: int) -> Survey:
    view = window.views[index]
    fit = window.triangulate(window.bearings[window.rows(view.ids)], anchor=index)
    firm = fit.deviations < _MAX_RANGE_ERROR * fit.points[:, 2]
    firm &= fit.errors_rad < 2 * window.noise_rad
    fit, seen = fit.subset(firm), view.bearings[firm, 0]
    bearings = correct_bearings(seen, window.lenses[0])
    ranges_m = 1 / (fit.points[:, 2] * bearings[:, 2])
    errors = fit.deviations / fit.points[:, 2]
    return Survey(view.ids[firm], bearings, ranges_m, errors, seen * ranges_m[:, None])


class KeyframeMaker:
    """Serves one session: one window, from the odometry's start until it is lost."""

    def __init__(self, window: Window, camera: Camera, student: Student, period_s: float) -> None:
        self.window = window
        self._camera, self._student = camera, student
        self._period_ns = round(period_s * 1e9)
        self._last: Keyframe | None = None
        self._sides_m: dict[int, float] = {}  # by track: the size at which it was described

    def take(self, T_odom_window: np.ndarray, final: bool) -> list[Keyframe]:
        """The keyframes that are due. With `final`, up to and including the newest view."""
        keyframes, views = [], self.window.views
        for index in range(len(views) if final else len(views) - _LAG):
            if self._last and views[index].stamp_ns <= self._last.stamp_ns:
                continue
            T_odom_imu = T_odom_window @ self.window.T_odom_imu[index]
            if index == len(views) - 1 or self._is_due(views[index].stamp_ns, T_odom_imu):
                self._last = self._make(index, T_odom_imu)
                keyframes.append(self._last)
        return keyframes

    def _is_due(self, stamp_ns: int, T_odom_imu: np.ndarray) -> bool:
        if self._last is None:
            return True
        elapsed_ns = stamp_ns - self._last.stamp_ns + _JITTER_NS
        if not self._period_ns <= elapsed_ns < _RESTING_PERIOD_NS:
            return elapsed_ns >= _RESTING_PERIOD_NS
        motion = inverse(self._last.T_odom_imu) @ T_odom_imu
        return bool(np.linalg.norm(motion[:3, 3]) > _MOVED_M or angle_rad(motion) > _TURNED_RAD)

    def _make(self, index: int, T_odom_imu: np.ndarray) -> Keyframe:
        window, view, camera = self.window, self.window.views[index], self._camera
        found = survey(window, index)
        ids, sides_m = found.ids, patch_sides_m(found.ranges_m)
        self._sides_m = {track: self._sides_m.get(track, 0.0) for track in view.ids.tolist()}
        described = sides_m != [self._sides_m[track] for track in ids.tolist()]
        self._sides_m.update(zip(ids.tolist(), sides_m.tolist(), strict=True))
        up_cam = (T_odom_imu @ camera.T_imu_cam)[2, :3]
        p_cam = found.p_cam[described]
        patches = cut_patches(view.pyramid, camera, up_cam, p_cam, sides_m[described])
        return Keyframe(
            view.stamp_ns,
            T_odom_imu,
            camera.T_imu_cam,
            ids,
            found.bearings,
            found.ranges_m,
            found.range_errors,
            described,
            self._student.describe(patches),
        )
