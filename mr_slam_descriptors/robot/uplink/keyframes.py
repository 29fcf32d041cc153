"""Selects keyframes among the odometry's clones, and fills them with tracks and descriptors."""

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
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame
from mr_slam_descriptors.robot.odometry.window import MAX_CLONES, Window
from mr_slam_descriptors.robot.uplink.budget import Budget
from mr_slam_descriptors.robot.uplink.triangulated_tracks import triangulate_tracks
from mr_slam_descriptors.sensors.rig import Rig
from mr_slam_descriptors.settings import Settings

# A clone in the middle of the window has a settled pose, and parallax from both sides.
_LAG = MAX_CLONES // 2
# A keyframe may be this early, so that jitter in the stamps does not delay it by a whole clone.
_JITTER_S = 0.02
# A stationary robot sends keyframes this seldom. They add nothing to the map, but show it is there.
_RESTING_PERIOD_S = 2.0
# More frequent place codes find more revisits, but each costs 64 bytes and a run of the network.
_PLACE_PERIOD_NS = 1_500_000_000
# With less motion since the last keyframe, the robot counts as stationary. Lower bounds follow
# slower motion, but take more drift for motion.
_MOVED_M, _TURNED_RAD = 0.02, 0.03


class KeyframeSelector:
    """Makes the keyframes of one session, which lasts from an initialisation until a reset."""

    def __init__(
        self,
        odometry: Odometry | ExternalOdometry,
        window: Window,
        rig: Rig,
        student: Student,
        place_coder: PlaceCoder | None,
        settings: Settings,
    ) -> None:
        self.window = window
        self.budget = Budget(settings.max_uplink_bytes_per_s)
        self._odometry, self._rig, self._student = odometry, rig, student
        self._period_s = max(settings.keyframe_period_s, self.budget.min_period_s)
        self._place_coder, self._place_due_ns = place_coder, 0
        self._chain = TrackChain()
        self._last: tuple[TrackedFrame, np.ndarray] | None = None  # a keyframe and its T_odom_imu
        # The rest describes the last keyframe's tracks.
        self._ids = np.zeros(0, np.int64)
        self._sides_m = np.zeros(0)  # the size at which each was described
        self._codes = np.zeros((0, DESCRIPTOR_BYTES), np.uint8)

    def take(self, final: bool) -> Iterator[Keyframe]:
        """Yield the keyframes that are due. With `final`, they reach up to the newest clone.

        The caller must charge each one's size to `budget` before it takes the next.
        """
        clones = self.window.clones
        for index, clone in enumerate(clones if final else clones[:-_LAG]):
            elapsed_s = (clone.stamp_ns - self._last[0].stamp_ns) * 1e-9 if self._last else None
            T_odom_imu = self._odometry.clone_pose(index)
            if elapsed_s is None or self._is_due(elapsed_s, T_odom_imu, clone is clones[-1]):
                self.budget.refill(elapsed_s or self._period_s)
                yield self._make_keyframe(index, T_odom_imu)

    def _is_due(self, elapsed_s: float, T_odom_imu: np.ndarray, is_newest: bool) -> bool:
        """Return whether a clone becomes a keyframe, by the time and motion since the last one."""
        assert self._last
        if is_newest or elapsed_s + _JITTER_S >= _RESTING_PERIOD_S:
            return elapsed_s > 0
        if elapsed_s + _JITTER_S < self._period_s:
            return False
        motion = inverse(self._last[1]) @ T_odom_imu
        return bool(np.linalg.norm(motion[:3, 3]) > _MOVED_M or angle_rad(motion) > _TURNED_RAD)

    def _make_keyframe(self, index: int, T_odom_imu: np.ndarray) -> Keyframe:
        clone, T_imu_cam = self.window.clones[index], self._rig.cameras[0].T_imu_cam
        changes = self._chain.pack(T_odom_imu @ T_imu_cam, self._select_tracks(index))
        stereo = bool(np.isfinite(clone.bearings[:, 1:]).any())
        imu = self._odometry.preintegrate(self._last[0], clone) if self._last else None
        self._last = clone, T_odom_imu
        return Keyframe(
            stamp_ns=self._odometry.clone_stamp_ns(index),
            T_odom_imu=T_odom_imu,
            T_imu_cam=T_imu_cam,
            stereo=stereo,
            imu=imu,
            tracks=changes,
            external=not self._rig.has_imu,
            place_code=self._place_code(clone),
        )

    def _select_tracks(self, index: int) -> Tracks:
        """Return the tracks of a clone that the budget allows, with their descriptors.

        A track is described when it is first sent, and again when its patch changes size.
        """
        tracks = triangulate_tracks(self.window, index)
        continued = np.isin(tracks.ids, self._ids)
        before = np.isin(self._ids, tracks.ids)  # the same tracks, among the last keyframe's
        sides_m, codes = np.zeros(len(tracks)), np.zeros((len(tracks), DESCRIPTOR_BYTES), np.uint8)
        sides_m[continued], codes[continued] = self._sides_m[before], self._codes[before]
        fitting_m = patch_sides_m(tracks.ranges_m)
        needs_descriptor = np.isfinite(fitting_m) & (fitting_m != sides_m)
        sent, described = self.budget.choose(tracks, continued, needs_descriptor)

        sides_m[described] = fitting_m[described]
        pyramid, camera = self.window.clones[index].pyramid, self._rig.cameras[0]
        up_cam, p_cam = self.window.T_odom_cam[index, 0, 2, :3], tracks.p_cam[described]
        patches = cut_patches(pyramid, camera, up_cam, p_cam, sides_m[described])
        codes[described] = self._student.describe(patches)

        tracks = tracks.subset(sent)
        self._ids, self._sides_m, self._codes = tracks.ids, sides_m[sent], codes[sent]
        return Tracks(
            tracks.ids, tracks.bearings, tracks.ranges_m, tracks.range_errors, self._codes
        )

    def _place_code(self, clone: TrackedFrame) -> bytes:
        """Return the image's place code if one is due, and otherwise no bytes."""
        if not self._place_coder or clone.stamp_ns < self._place_due_ns:
            return b""
        self._place_due_ns = clone.stamp_ns + _PLACE_PERIOD_NS
        return self._place_coder.code(clone.pyramid[0])
