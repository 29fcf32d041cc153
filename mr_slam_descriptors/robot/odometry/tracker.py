"""The feature tracker, which follows corners from frame to frame and into the second camera.

Each track is aligned with the patch in which it was first detected, so it does not drift. It ends
when its appearance has changed too much for that.
"""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import inverse, skew, unit
from mr_slam_descriptors.numerics.pyramid import Pyramid, build_pyramid
from mr_slam_descriptors.robot.odometry import alignment
from mr_slam_descriptors.robot.odometry.corners import find_corners
from mr_slam_descriptors.sensors.camera import Camera
from mr_slam_descriptors.sensors.measurements import Frame

# This leaves room for a stereo calibration's error, and still rejects most false matches.
_MAX_EPIPOLAR_PX = 1.5
# Detection reads the whole image, so it waits until the tracks fall below this share of capacity.
_REFILL_BELOW = 0.9
# While this share of the tracks is found at the first try, the frames between clones are skipped.
# A lower share saves more time, but shortens the tracks in fast motion.
_SKIP_ABOVE = 0.7
_MAX_EXTRAPOLATION = 6.0  # times the last step, over which a track's parallax was measured
# Landmarks are parametrised on the plane z = 1, which rays near 90 degrees off axis barely meet.
_MIN_BEARING_Z = 0.2

_TRACK = np.dtype(
    [
        ("id", np.int64),
        ("slot", np.int64),  # of its template
        ("warp", float, (2, 3)),  # from the template to the first camera's image
        ("bearing", float, 3),
        ("parallax", float, 3),  # the last change of bearing that rotation did not explain
        ("disparity", float, 3),  # the same, from the first camera to the second
    ]
)


@dataclass(frozen=True)
class TrackedFrame:
    """The observations of all tracks in one frame."""

    stamp_ns: int
    ids: np.ndarray  # (N,), rising
    bearings: np.ndarray  # (N, cameras, 3), NaN where the second camera has no match
    pyramid: Pyramid  # of the first camera
    jitter_ns: int = 0  # as in `Frame`


def epipolar_errors_px(cameras: tuple[Camera, ...], bearings: np.ndarray) -> np.ndarray:
    """Return how far stereo matches (N, 2, 3) are from their epipolar planes."""
    first, second = cameras
    T_second_first = inverse(second.T_imu_cam) @ first.T_imu_cam
    essential = skew(T_second_first[:3, 3]) @ T_second_first[:3, :3]
    normals = unit(bearings[:, 0] @ essential.T)
    return np.abs((normals * bearings[:, 1]).sum(axis=1)) / second.pixel_rad


class Tracker:
    """Keeps up to `capacity` tracks. Call `track` on frames in order, and `observe` when needed."""

    def __init__(self, cameras: tuple[Camera, ...], capacity: int) -> None:
        self._cameras = cameras
        self._templates = alignment.empty_templates(capacity)
        self._tracks = np.zeros(0, _TRACK)
        self._pyramid: Pyramid = ()
        self._next_id = 0
        self._stamp_ns, self._step_ns = 0, 1  # of the last frame, and since the one before
        self.can_skip_frames = False  # the last frame's tracks were nearly all where expected

    def track(self, frame: Frame, R_before_now: np.ndarray) -> None:
        """Move every track into `frame`, given how the IMU has rotated since the last one."""
        camera, tracks = self._cameras[0], self._tracks
        pyramid = build_pyramid(frame.images[0])
        step_ns, self.can_skip_frames = max(frame.stamp_ns - self._stamp_ns, 1), False
        if len(tracks):
            R_imu_cam = camera.T_imu_cam[:3, :3]
            rotated = tracks["bearing"] @ (R_imu_cam.T @ R_before_now @ R_imu_cam)
            parallax = tracks["parallax"] * min(step_ns / self._step_ns, _MAX_EXTRAPOLATION)
            tracks["warp"], bearings, at_once = self._search(camera, pyramid, rotated + parallax)
            self.can_skip_frames = at_once > _SKIP_ABOVE
            tracks["bearing"], tracks["parallax"] = bearings, bearings - rotated
            self._tracks = tracks[np.isfinite(bearings[:, 0])]
        self._pyramid, self._stamp_ns, self._step_ns = pyramid, frame.stamp_ns, step_ns

    def observe(self, frame: Frame) -> TrackedFrame:
        """Detect new corners, match in stereo, and return the tracks in the frame last tracked."""
        if len(self._tracks) < _REFILL_BELOW * len(self._templates):
            self._refill()
        bearings = np.full((len(self._tracks), len(self._cameras), 3), np.nan)
        bearings[:, 0] = self._tracks["bearing"]
        if len(self._cameras) > 1 and len(frame.images) > 1:
            bearings[:, 1] = self._match_stereo(frame.images[1])
        ids = self._tracks["id"].copy()
        return TrackedFrame(frame.stamp_ns, ids, bearings, self._pyramid, frame.jitter_ns)

    def drop(self, ids: np.ndarray) -> None:
        """End the tracks with these ids, which have turned out to be outliers."""
        if len(ids):
            self._tracks = self._tracks[(self._tracks["id"] != ids[:, None]).all(axis=0)]

    def _search(
        self, camera: Camera, pyramid: Pyramid, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Return each track's warp and bearing in another image. A lost track's bearing is NaN.

        Also return the share of the tracks that were where they were expected.
        """
        warps, slots = self._tracks["warp"].copy(), self._tracks["slot"].copy()
        warps[:, :, 2] = guesses = camera.pixels(expected)
        found = alignment.align_templates(pyramid[0], warps, self._templates, slots)
        # Most tracks are where they were expected. Only the rest need the pyramid.
        lost = np.flatnonzero(~found)
        retried = self._tracks["warp"][lost]
        retried[:, :, 2] = alignment.coarse_flow(
            self._pyramid, pyramid, retried[:, :, 2], guesses[lost]
        )
        found[lost] = alignment.align_templates(pyramid[0], retried, self._templates, slots[lost])
        warps[lost] = retried
        bearings = camera.bearings(warps[:, :, 2])
        bearings[~found] = np.nan
        return warps, bearings, 1 - len(lost) / max(len(slots), 1)

    def _match_stereo(self, image: np.ndarray) -> np.ndarray:
        """Return each track's bearing in the second camera, or NaN if it has no valid match."""
        first, second = self._cameras
        T_second_first = inverse(second.T_imu_cam) @ first.T_imu_cam
        at_infinity = self._tracks["bearing"] @ T_second_first[:3, :3].T
        expected = at_infinity + self._tracks["disparity"]
        _, bearings, _ = self._search(second, build_pyramid(image), expected)
        pairs = np.stack([self._tracks["bearing"], bearings], axis=1)
        found = epipolar_errors_px(self._cameras, pairs) < _MAX_EPIPOLAR_PX
        bearings[~found] = np.nan
        self._tracks["disparity"][found] = (bearings - at_infinity)[found]
        return bearings

    def _refill(self) -> None:
        """Start tracks at new corners, up to the capacity."""
        live, capacity = self._tracks, len(self._templates)
        pixels = find_corners(self._pyramid, live["warp"][:, :, 2], capacity)
        bearings = self._cameras[0].bearings(pixels)
        in_front = bearings[:, 2] > _MIN_BEARING_Z
        warps = alignment.identity_warps(pixels[in_front])
        vacant = np.ones(capacity, bool)
        vacant[live["slot"]] = False
        slots = np.flatnonzero(vacant)[: len(warps)]
        alignment.make_templates(self._pyramid[0], warps, self._templates, slots)

        new = np.zeros(len(warps), _TRACK)
        new["id"] = self._next_id + np.arange(len(new))
        new["slot"], new["warp"], new["bearing"] = slots, warps, bearings[in_front]
        if len(live) and len(new):  # expect a new track to move as its nearest neighbour does
            neighbours = np.argmax(new["bearing"] @ live["bearing"].T, axis=1)
            new["parallax"] = live["parallax"][neighbours]
            new["disparity"] = live["disparity"][neighbours]
        self._next_id += len(new)
        self._tracks = np.concatenate([live, new])
