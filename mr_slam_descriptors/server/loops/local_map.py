"""A keyframe as tracking sees it, and the landmarks around a pose that it may be matched with."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, record_type
from mr_slam_descriptors.numerics.vectors import column, dot, plus, rotate, store, vector
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.lens import correct_bearings
from mr_slam_descriptors.server.map.tables import DESCRIPTORS_PER_LANDMARK, KEYFRAMES, LANDMARKS

# A session's own latest keyframes are tied by its odometry better than a loop would tie them.
RECENT_KEYFRAMES = 20
# Two views are compared by how far the camera has turned, in rad, and how far it has moved, as a
# share of the depth of the scene. Beyond this distance they have little in common.
MAX_VIEW_DISTANCE = 1.2


class Features(NamedTuple):
    """The tracks of one keyframe."""

    bearings: np.ndarray  # (N, 3): unit rays in the camera, with the lens error taken off
    ranges_m: np.ndarray  # (N,)
    range_errors: np.ndarray  # (N,)
    descriptors: np.ndarray  # (N,) uint64
    landmarks: np.ndarray  # (N,): those that the tracks are known to follow, or NONE


class LocalMap(NamedTuple):
    """Landmarks, in the map's frame."""

    landmarks: np.ndarray  # (N,)
    positions: np.ndarray  # (N, 3)
    covariances: np.ndarray  # (N, 3, 3)
    descriptors: np.ndarray  # (N, 4) uint64; a landmark that has fewer repeats them
    views: np.ndarray  # (N, 4, 3): from where each descriptor was seen, to the landmark


FEATURES = record_type(Features, "f8[:, ::1]", "f8[::1]", "f8[::1]", "u8[::1]", "i8[::1]")
LOCAL_MAP = record_type(
    LocalMap, "i8[::1]", "f8[:, ::1]", "f8[:, :, ::1]", "u8[:, ::1]", "f8[:, :, ::1]"
)


@dataclass(frozen=True)
class Neighbours:
    """Map keyframes with views like that of some pose, nearest first."""

    keyframes: np.ndarray
    distances: np.ndarray  # see MAX_VIEW_DISTANCE

    def where(self, chosen: np.ndarray) -> "Neighbours":
        return Neighbours(self.keyframes[chosen], self.distances[chosen])


def features_of(atlas: Atlas, keyframe: int) -> Features:
    """Return a map keyframe's observations in the form that tracking takes."""
    rows = atlas.observations_of(keyframe)
    lens_error = atlas.sessions["lens_error"][atlas.keyframes["session"][keyframe]]
    return Features(
        correct_bearings(rows["bearing"].astype(float), lens_error),
        rows["range_m"].astype(float),
        rows["range_error"].astype(float),
        rows["descriptor"].copy(),
        rows["landmark"].astype(np.int64),
    )


def neighbours(atlas: Atlas, map_id: int, T_map_cam: np.ndarray) -> Neighbours:
    """Return the keyframes of a map whose views are like that from `T_map_cam`."""
    in_map = atlas.sessions["map"] == map_id
    keyframes, distances = _scan(
        atlas.keyframes.rows, in_map, atlas.sessions["T_imu_cam"], T_map_cam
    )
    order = np.argsort(distances, kind="stable")
    return Neighbours(keyframes[order], distances[order])


def is_recent(atlas: Atlas, keyframes: np.ndarray, session: int, number: int) -> np.ndarray:
    """Tell which keyframes are of the same pass as a session's keyframe of this number.

    They are those of that session within `RECENT_KEYFRAMES` of it. All others are other passes.
    """
    close = np.abs(atlas.keyframes["number"][keyframes] - number) <= RECENT_KEYFRAMES
    return close & (atlas.keyframes["session"][keyframes] == session)


def local_map(atlas: Atlas, keyframes: np.ndarray) -> LocalMap:
    """Return the landmarks that the keyframes observe, except those that have faded."""
    landmarks = atlas.landmarks_of(keyframes)
    landmarks = landmarks[~atlas.landmarks["faded"][landmarks]]
    return LocalMap(
        landmarks, *_to_map_frame(atlas.keyframes.rows, atlas.landmarks.rows, landmarks)
    )


@kernel(KEYFRAMES, "b1[::1]", "f8[:, :, :]", "f8[:, :]")
def _scan(
    keyframes: np.ndarray, in_map: np.ndarray, T_imu_cam: np.ndarray, T_map_cam: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the keyframes within `MAX_VIEW_DISTANCE` of a pose, and their view distances.

    It looks at every keyframe. That takes a few nanoseconds each, and needs no index.
    """
    found = np.empty(len(keyframes), np.int64)
    distances = np.empty(len(keyframes))
    count = 0
    centre, axis = column(T_map_cam, 3), column(T_map_cam, 2)
    for k in range(len(keyframes)):
        row = keyframes[k]
        offset = plus(column(row["T_map_imu"], 3), centre, -1.0)
        squared = dot(offset, offset) / row["depth_m"] ** 2
        if squared < MAX_VIEW_DISTANCE**2 and in_map[row["session"]] and not row["retired"]:
            turn = plus(rotate(row["T_map_imu"], column(T_imu_cam[row["session"]], 2)), axis, -1.0)
            squared += dot(turn, turn)
            if squared < MAX_VIEW_DISTANCE**2:
                found[count], distances[count], count = k, squared**0.5, count + 1
    return found[:count], distances[:count]


@kernel(KEYFRAMES, LANDMARKS, "i8[::1]")
def _to_map_frame(
    keyframes: np.ndarray, landmarks: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the landmarks' positions, covariances, descriptors and views for a `LocalMap`."""
    positions = np.empty((len(chosen), 3))
    covariances = np.empty((len(chosen), 3, 3))
    descriptors = np.empty((len(chosen), DESCRIPTORS_PER_LANDMARK), np.uint64)
    views = np.empty((len(chosen), DESCRIPTORS_PER_LANDMARK, 3))
    for i, index in enumerate(chosen):
        landmark = landmarks[index]
        T_map_anchor = keyframes[landmark["anchor"]]["T_map_imu"]
        offset = rotate(T_map_anchor, vector(landmark["position"]))
        store(positions[i], plus(offset, column(T_map_anchor, 3), 1.0))
        for r in range(3):  # each row of R C Rᵀ
            half_rotated = rotate(landmark["covariance"], vector(T_map_anchor[r]))
            store(covariances[i, r], rotate(T_map_anchor, half_rotated))
        for slot in range(DESCRIPTORS_PER_LANDMARK):
            source = slot % landmark["descriptor_count"]
            descriptors[i, slot] = landmark["descriptors"][source]
            store(views[i, slot], rotate(T_map_anchor, vector(landmark["views"][source])))
    return positions, covariances, descriptors, views
