"""Some of the map's landmarks with the keyframes that observe them, laid out for the kernels."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel
from mr_slam_descriptors.numerics.normal_equations import FIXED
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.tables import LANDMARKS, NONE, OBSERVATIONS
from mr_slam_descriptors.server.optimisation.reprojection import (
    Cameras,
    Observations,
    measure_rays,
    triangulate,
)

# All the keyframes that see a landmark form a dense block, so its cost grows with their square.
_MAX_OBSERVATIONS_PER_LANDMARK = 24
# A robot's range has the scale error of its odometry or its stereo rig, besides what it claims.
_STEREO_SCALE_ERROR, _MONO_SCALE_ERROR = 0.03, 0.1
# These Cauchy widths are in standard deviations. The first lets a new observation pull far.
_KERNEL_WIDTHS = np.array([10.0, 2.0])


class Bundle:
    """A copy of some landmarks' observations, sorted by landmark.

    Those of landmark i are `rows[starts[i] : starts[i + 1]]`. In `rows`, a keyframe is an index
    into `keyframes`.
    """

    def __init__(
        self, atlas: Atlas, landmarks: np.ndarray, keyframes: np.ndarray, keep_from: int
    ) -> None:
        """Gather the `landmarks`, their observers and some further `keyframes`.

        The observations of a landmark that has many are thinned, except those of keyframes
        from `keep_from` on.
        """
        self.landmarks, self.points = landmarks, atlas.positions(landmarks)
        indices, self.starts = _gather(
            atlas.observations.rows, atlas.landmarks.rows, landmarks, keep_from
        )
        self.rows = atlas.observations.rows.take(indices)
        self.keyframes = np.union1d(self.rows["keyframe"], keyframes)
        self.rows["keyframe"] = self.keyframes.searchsorted(self.rows["keyframe"])
        self.stereo = atlas.keyframes["stereo"][self.keyframes][self.rows["keyframe"]]

    def range_weights(self) -> np.ndarray:
        """Return the inverse deviation of each track's first log range, and zero for its others."""
        scale_errors = np.where(self.stereo, _STEREO_SCALE_ERROR, _MONO_SCALE_ERROR)
        return self.rows["starts_track"] / np.hypot(self.rows["range_error"], scale_errors)

    def parts(self, range_weights: np.ndarray, count: int) -> Iterator[tuple[slice, Observations]]:
        """Split the landmarks into parts that have about as many observations each."""
        ends = self.starts.searchsorted(np.linspace(0, len(self.rows), count + 1)).tolist()
        for first, end in pairwise(ends):
            yield (
                slice(first, end),
                Observations(self.rows, range_weights, self.starts[first : end + 1]),
            )


def update_landmarks(atlas: Atlas, landmarks: np.ndarray, guess: np.ndarray | None = None) -> None:
    """Triangulate landmarks from the present poses, and update their covariances.

    The search starts at the positions in `guess`, or else where the landmarks are.
    """
    bundle = Bundle(atlas, landmarks, np.zeros(0, np.int64), keep_from=len(atlas.keyframes))
    T_map_imu = atlas.keyframes["T_map_imu"][bundle.keyframes]
    sessions, which = np.unique(atlas.keyframes["session"][bundle.keyframes], return_inverse=True)
    cameras = Cameras(
        T_map_imu,
        T_map_imu @ atlas.T_imu_cam(sessions)[which],
        atlas.sessions["lens_error"][sessions][which],
        np.full((len(T_map_imu), 3), FIXED),
    )
    observations = Observations(bundle.rows, bundle.range_weights(), bundle.starts)
    rays = np.empty((len(bundle.rows), 3))
    information = np.empty((len(landmarks), 3, 3))
    points = bundle.points if guess is None else guess
    measure_rays(cameras, observations, points, rays)
    triangulate(cameras, observations, rays, points, information, _KERNEL_WIDTHS)
    atlas.place_landmarks(landmarks, points, information)


@kernel(OBSERVATIONS, LANDMARKS, "i8[:]", "i8")
def _gather(
    observations: np.ndarray, landmarks: np.ndarray, chosen: np.ndarray, keep_from: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the landmarks' observations, evenly thinned, and where each landmark's begin."""
    total = 0
    for landmark in chosen:
        total += landmarks[landmark]["observations"]
    indices, starts = np.empty(total, np.int64), np.zeros(len(chosen) + 1, np.int64)
    count = 0
    for i, landmark in enumerate(chosen):
        index, credit = landmarks[landmark]["first_observation"], 0.0
        share = _MAX_OBSERVATIONS_PER_LANDMARK / max(landmarks[landmark]["observations"], 1)
        while index != NONE:
            credit += share
            if credit >= 1 or observations[index]["keyframe"] >= keep_from:
                indices[count], count = index, count + 1
            if credit >= 1:
                credit -= 1
            index = observations[index]["next"]
        starts[i + 1] = count
    return indices[:count], starts
