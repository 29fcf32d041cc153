"""Fuses the tracks that loops have matched into landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mr_slam_descriptors.numerics.geometry import transform
from mr_slam_descriptors.numerics.tables import Table
from mr_slam_descriptors.server.map.session import MapKeyframe

MAX_OBSERVATIONS = 150_000
_MAX_PER_LANDMARK = 40  # all the keyframes that see one landmark form a dense block
_LEAST_FORWARD = 0.3  # of a bearing: beyond, a pinhole's plane is no place to measure in


@dataclass(frozen=True)
class Observations(Table):
    keyframes: np.ndarray  # (N,): rows of the map's keyframes
    tracks: np.ndarray  # (N,): see `track_numbers`
    landmarks: np.ndarray  # (N,)
    bearings: np.ndarray  # (N, 3)
    ranges_m: np.ndarray  # (N,)
    range_errors: np.ndarray  # (N,): relative
    p_map: np.ndarray  # (N, 3): by this observation alone

    def positions(self) -> np.ndarray:
        """Of the landmarks (count, 3), by the observations' ranges."""
        weights = (self.ranges_m * self.range_errors) ** -2
        sums = np.column_stack([np.bincount(self.landmarks, weights * x) for x in self.p_map.T])
        return sums / np.bincount(self.landmarks, weights).clip(1e-12)[:, None]


def track_numbers(sessions: np.ndarray | int, track_ids: np.ndarray) -> np.ndarray:
    """Unique over all sessions."""
    return np.asarray(sessions, np.int64) << 40 | track_ids


def fuse(
    keyframes: Sequence[MapKeyframe],
    sessions: np.ndarray,
    T_map_imu: np.ndarray,
    matches: np.ndarray,
) -> Observations:
    """`matches` (N, 2) pairs track numbers."""
    parts = []
    for row, (keyframe, session, T) in enumerate(zip(keyframes, sessions, T_map_imu, strict=True)):
        seen, numbers = keyframe.tracks, track_numbers(session, keyframe.tracks.ids)
        measured = seen.bearings, seen.ranges_m, seen.range_errors, transform(T, keyframe.p_imu)
        parts.append(Observations(np.full(len(numbers), row), numbers, numbers, *measured))
    observations = Observations.joined(parts)
    tracks, of_observation = np.unique(observations.tracks, return_inverse=True)
    links = coo_array((np.ones(len(matches)), tracks.searchsorted(matches).T), (len(tracks),) * 2)
    landmark_of_track = connected_components(links, directed=False)[1]
    observations.landmarks[:] = landmark_of_track[of_observation]
    return observations


def thin(observations: Observations) -> Observations:
    """To what an adjustment can take, at random. Landmarks seen more often are likelier to stay."""
    observations = observations.subset(observations.bearings[:, 2] > _LEAST_FORWARD)
    rng, landmarks = np.random.default_rng(0), observations.landmarks
    counts = np.bincount(landmarks)
    kept = rng.random(len(landmarks)) * counts[landmarks] < _MAX_PER_LANDMARK
    counts = np.bincount(landmarks[kept], minlength=len(counts))
    order = np.argsort(-counts * rng.random(len(counts)))
    chosen = order[
        (counts[order] > 1) & ((counts * (counts > 1))[order].cumsum() <= MAX_OBSERVATIONS)
    ]
    return observations.subset(kept & np.isin(landmarks, chosen))
