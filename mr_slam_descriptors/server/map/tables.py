"""The rows of the map's tables. They are structured arrays, which kernels and the store share.

A reference to a row is its index, and -1 means none. The covariance of a relative pose is in the
second pose's frame: rotation first, and then translation.
"""

import numba
import numpy as np

NONE = -1
DESCRIPTORS_PER_LANDMARK = 4  # more match from more viewpoints, but cost memory and time


def _row(*fields: tuple) -> np.dtype:
    return np.dtype(list(fields), align=True)


# A session is one unbroken stretch of one robot's odometry.
SESSION = _row(
    ("map", "i8"),  # a map's id is the index of its first session
    ("keyframes", "i8"),  # the number received, whether the map kept them or not
    ("first_stamp_ns", "i8"),
    ("last_stamp_ns", "i8"),
    ("last_duration_s", "f8"),  # the robot's running time at the last keyframe
    ("external", "?"),  # the poses come from the robot's own odometry
    # The last keyframe is placed relative to a map keyframe, and so follows its corrections.
    ("T_odom_imu", "f8", (4, 4)),
    ("reference", "i8"),
    ("T_reference_imu", "f8", (4, 4)),
    ("variances", "f8", 2),  # of that relative pose, in rad² and m²
    ("scale", "f8"),  # of the map against the odometry and its ranges, at present
    ("tracked_keyframes", "i8"),  # how many in a row were tracked against an earlier pass
    ("adrift", "?"),  # it began at a restart, and no loop ties it to another session yet
    # The calibration as the robot sent it, and the errors that bundle adjustment finds in it.
    ("T_imu_cam", "f8", (4, 4)),
    ("extrinsics_error", "f8", 6),
    ("lens_error", "f8", 6),  # see lens.py
    ("odometry_error", "f8", 6),  # see optimisation/odometry_factors.py
    # Factors on the noise, which bundle adjustment finds from its residuals.
    ("accelerometer_noise_scale", "f8"),
    ("odometry_noise_scale", "f8"),
)

# The IMU's preintegration since the previous keyframe.
IMU = _row(
    ("period_s", "f8"),  # zero if there is none, or if it is not to be used
    ("motion", "f8", (3, 3)),  # the rotation vector, the velocity and the position
    ("bias", "f8", 6),  # as subtracted from the samples: gyroscope, then accelerometer
    ("noise", "f8", 4),  # the two noise densities and the two random walks, gyroscope first
)

# A keyframe that the map keeps.
KEYFRAME = _row(
    ("session", "i8"),
    ("number", "i8"),  # among all the keyframes of its session
    ("stamp_ns", "i8"),
    ("T_map_imu", "f8", (4, 4)),
    ("v_imu", "f8", 3),  # the velocity, in its own frame
    ("bias", "f8", 6),
    ("T_odom_imu", "f8", (4, 4)),
    ("stereo", "?"),
    ("depth_m", "f8"),  # the median range of its tracks
    # The parents form a spanning tree. Usually a keyframe's parent is the one before it.
    ("parent", "i8"),
    ("T_parent_imu", "f8", (4, 4)),
    ("variances", "f8", 2),  # of that relative pose, in rad² and m²
    ("by_odometry", "?"),  # the parent is the session's previous keyframe
    ("imu", IMU),
    ("first_observation", "i8"),
    ("observations", "i8"),
    ("steadiness", "f4"),  # about how many optimisations have left it in place, in this frame
    ("retired", "?"),  # nearly all its landmarks have faded, so tracking leaves it out
    ("state", "i1"),  # see the values below
)
# How much bundle adjustment a keyframe has had since something changed around it.
CHANGED, ADJUSTED, CONVERGED = 0, 1, 2

# A track in one keyframe.
OBSERVATION = _row(
    ("descriptor", "u8"),
    ("keyframe", "i4"),
    ("landmark", "i4"),
    ("next", "i4"),  # the observations of a landmark form a linked list
    ("bearing", "f4", 3),
    ("range_m", "f4"),
    ("range_error", "f4"),  # a standard deviation, as a share of the range
    ("starts_track", "?"),  # the later ranges of a track repeat its first, so they count once
    ("indexed", "?"),  # its descriptor is in the index for place recognition
)

# All vectors are in the frame of the anchor keyframe's IMU, and so follow its corrections.
LANDMARK = _row(
    ("descriptors", "u8", DESCRIPTORS_PER_LANDMARK),
    ("views", "f4", (DESCRIPTORS_PER_LANDMARK, 3)),  # from where each was seen, to the landmark
    ("descriptor_count", "i4"),
    ("anchor", "i4"),
    ("position", "f8", 3),
    ("covariance", "f4", (3, 3)),
    ("first_observation", "i4"),
    ("observations", "i4"),
    ("fused_into", "i4"),  # the landmark that has replaced it
    ("expected", "i2"),  # keyframes that should have seen it, since it was last found
    ("faded", "?"),  # it was expected too often without being found, and is no longer matched
)

# A keyframe that was tracked against the landmarks of an earlier one. It is a pose-graph edge.
LOOP = _row(("a", "i8"), ("b", "i8"), ("covariance", "f8", (6, 6)), ("inliers", "i8"))

# A merge ties two sessions. Those that are not undone form a spanning tree of each map's sessions.
MERGE = _row(
    ("sessions", "i8", 2),
    ("keyframes", "i8", 2),  # the first was recognised from the second
    ("restart", "?"),  # the second session's odometry carries on from the first's
    ("loose", "?"),  # a place model proposed it, so the two sides may look unlike
    ("undone", "?"),
    ("matched", "i8"),  # tracks of one side that matched landmarks of the other
    ("missed", "i8"),  # those that failed to, since the last keyframe that supported the merge
)

# The code of a whole image, from a place model.
PLACE_CODE = _row(("keyframe", "i8"), ("code", "u8", 8))

# A keyframe that added nothing to the map. These rows are only on disk.
REDUNDANT = _row(
    ("session", "i8"),
    ("stamp_ns", "i8"),
    ("reference", "i8"),
    ("T_reference_imu", "f4", (3, 4)),
    ("T_odom_imu", "f4", (3, 4)),
)

# These are the numba types of the tables that kernels take.
KEYFRAMES, OBSERVATIONS, LANDMARKS = (
    numba.from_dtype(row)[::1] for row in (KEYFRAME, OBSERVATION, LANDMARK)
)


class GrowingTable:
    """A structured array that rows can be appended to. Views of it last until the next append."""

    def __init__(self, rows: np.ndarray) -> None:
        self._buffer = self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> np.ndarray:
        return self.rows[column]

    def append(self, count: int = 1) -> np.ndarray:
        """Add rows of zeros, and return a view of them."""
        before = len(self.rows)
        if before + count > len(self._buffer):
            self._buffer = np.zeros(2 * (before + count), self.rows.dtype)
            self._buffer[:before].view(np.uint8)[:] = self.rows.view(np.uint8)
        self.rows = self._buffer[: before + count]
        return self.rows[before:]
