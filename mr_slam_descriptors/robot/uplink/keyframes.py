"""Chooses keyframes among the odometry's views, and fills them."""

from collections.abc import Iterator

import numpy as np

from mr_slam_descriptors.numerics.geometry import angle_rad, inverse
from mr_slam_descriptors.protocol.chain import TrackChain, Tracks
from mr_slam_descriptors.protocol.records import DESCRIPTOR_BYTES, Keyframe
from mr_slam_descriptors.robot.descriptors.patches import cut_patches, patch_sides_m
from mr_slam_descriptors.robot.descriptors.place_coder import PlaceCoder
from mr_slam_descriptors.robot.descriptors.student import Student
from mr_slam_descriptors.robot.odometry.external import ExternalOdometry
from mr_slam_descriptors.robot.odometry.odometry import Odometry
from mr_slam_descriptors.robot.odometry.tracker import View
from mr_slam_descriptors.robot.odometry.window import LENGTH, Window
from mr_slam_descriptors.robot.uplink.budget import Budget
from mr_slam_descriptors.robot.uplink.triangulated_tracks import triangulate_tracks
from mr_slam_descriptors.sensors.rig import Rig
from mr_slam_descriptors.settings import Settings

# A view in the middle of the window has a settled pose, and parallax from both sides.
_LAG = LENGTH // 2
_JITTER_S = 0.02
_RESTING_PERIOD_S = 2.0
_PLACE_PERIOD_NS = 1_500_000_000
_MOVED_M, _TURNED_RAD = 0.02, 0.03


class KeyframeMaker:
    """Serves one session: one window, from the odometry's start until it is lost."""

    def __init__(
        self,
        odometry: Odometry | ExternalOdometry,
        window: Window,
        rig: Rig,
        student: Student,
        place_coder: PlaceCoder | None,
        settings: Settings,
    ) -> None:
        self.window, self.budget = window, Budget(settings.max_uplink_bytes_per_s)
        self._odometry, self._rig, self._student = odometry, rig, student
        self._period_s = max(settings.keyframe_period_s, self.budget.least_period_s)
        self._place_coder, self._place_due_ns = place_coder, 0
        self._chain = TrackChain()
        self._last: tuple[View, np.ndarray] | None = None  # with its T_odom_imu
        # Of the last keyframe's tracks:
        self._ids = np.zeros(0, np.int64)
        self._sides_m = np.zeros(0)  # the size at which each was described
        self._codes = np.zeros((0, DESCRIPTOR_BYTES), np.uint8)

    def take(self, final: bool) -> Iterator[Keyframe]:
        """The keyframes that are due; with `final`, up to the newest view. Charge `budget` each."""
        views = self.window.views
        for index, view in enumerate(views if final else views[:-_LAG]):
            elapsed_s = (view.stamp_ns - self._last[0].stamp_ns) * 1e-9 if self._last else None
            T_odom_imu = self._odometry.view_pose(index)
            if elapsed_s is None or self._is_due(elapsed_s, T_odom_imu, view is views[-1]):
                self.budget.earn(elapsed_s or self._period_s)
                yield self._make(index, T_odom_imu)

    def _is_due(self, elapsed_s: float, T_odom_imu: np.ndarray, last: bool) -> bool:
        assert self._last
        if last or elapsed_s + _JITTER_S >= _RESTING_PERIOD_S:
            return elapsed_s > 0
        if elapsed_s + _JITTER_S < self._period_s:
            return False
        motion = inverse(self._last[1]) @ T_odom_imu
        return bool(np.linalg.norm(motion[:3, 3]) > _MOVED_M or angle_rad(motion) > _TURNED_RAD)

    def _make(self, index: int, T_odom_imu: np.ndarray) -> Keyframe:
        view, T_imu_cam = self.window.views[index], self._rig.cameras[0].T_imu_cam
        changes = self._chain.pack(T_odom_imu @ T_imu_cam, self._tracks(index))
        stereo = bool(np.isfinite(view.bearings[:, 1:]).any())
        imu = self._odometry.preintegrate(self._last[0], view) if self._last else None
        self._last = view, T_odom_imu
        return Keyframe(
            view.stamp_ns,
            T_odom_imu,
            T_imu_cam,
            stereo,
            imu,
            changes,
            not self._rig.has_imu,
            self._place_code(view),
        )

    def _tracks(self, index: int) -> Tracks:
        """A track is described when it is first sent, and again when its patch changes size."""
        found = triangulate_tracks(self.window, index)
        followed, before = np.isin(found.ids, self._ids), np.isin(self._ids, found.ids)
        sides_m, codes = np.zeros(len(found)), np.zeros((len(found), DESCRIPTOR_BYTES), np.uint8)
        sides_m[followed], codes[followed] = self._sides_m[before], self._codes[before]
        fitting_m = patch_sides_m(found.ranges_m)
        resized = np.isfinite(fitting_m) & (fitting_m != sides_m)
        sent, described = self.budget.choose(found, followed, resized)

        sides_m[described] = fitting_m[described]
        pyramid, camera = self.window.views[index].pyramid, self._rig.cameras[0]
        up_cam, p_cam = self.window.T_odom_cam[index, 0, 2, :3], found.p_cam[described]
        patches = cut_patches(pyramid, camera, up_cam, p_cam, sides_m[described])
        codes[described] = self._student.describe(patches)

        found = found.subset(sent)
        self._ids, self._sides_m, self._codes = found.ids, sides_m[sent], codes[sent]
        return Tracks(found.ids, found.bearings, found.ranges_m, found.range_errors, self._codes)

    def _place_code(self, view: View) -> bytes:
        if not self._place_coder or view.stamp_ns < self._place_due_ns:
            return b""
        self._place_due_ns = view.stamp_ns + _PLACE_PERIOD_NS
        return self._place_coder.code(view.pyramid[0])
