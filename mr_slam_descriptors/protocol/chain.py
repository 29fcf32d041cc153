"""Predictive coding of tracks: a continued track costs only its residual from a prediction.

The robot and the server each hold a chain, and feed it the same changes. Predictions are not
rounded, so the two stay within a rounding error of each other on any hardware.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import inverse, transform
from mr_slam_descriptors.protocol.records import DESCRIPTOR_BYTES, TrackChanges

# A track has four coordinates: the logs of its range and of that range's relative error, and its
# azimuth and elevation. These are their quantisation steps, which are part of the wire format.
_STEPS = np.array([0.01, np.log(2), 5e-4, 5e-4])  # the last are a quarter of a pixel on EuRoC
# A new track is coded relative to this, which keeps its integers small.
_TYPICAL = np.array([np.log(5.0), np.log(0.02), 0, 0])
_MIN_DEPTH, _MAX_DEPTH = np.log([0.02, 0.005]), np.log([2000.0, 0.64])
_DEPTH, _DIRECTION = slice(0, 2), slice(2, 4)


@dataclass(frozen=True)
class Tracks:
    """The tracks that one keyframe observes."""

    ids: np.ndarray  # (N,): a track keeps its id from keyframe to keyframe
    bearings: np.ndarray  # (N, 3): unit rays in the camera
    ranges_m: np.ndarray  # (N,)
    range_errors: np.ndarray  # (N,): deviation of the range, as a share of it
    codes: np.ndarray  # (N, 8) uint8: each one's latest descriptor


class TrackChain:
    """Encodes or decodes the tracks of one session's keyframes, which it must get in order."""

    def __init__(self) -> None:
        self._count = 0  # the number of tracks so far, which is the next id
        self._T_odom_cam = np.eye(4)
        self._sender_ids = np.zeros(0, np.int64)
        self._reset(0)

    def break_off(self) -> None:
        """Note that a keyframe was lost. The tracks that it continued stay unknown."""
        self._reset(0)

    def decoder_state(self) -> dict[str, np.ndarray]:
        """Return all that `unpack` depends on, for `restore`."""
        return {
            "count": np.array([self._count]),
            "T_odom_cam": self._T_odom_cam,
            "ids": self._ids,
            "coordinates": self._coordinates,
            "codes": self._codes,
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._count, self._T_odom_cam = int(state["count"][0]), state["T_odom_cam"]
        self._ids, self._coordinates, self._codes = (
            state["ids"],
            state["coordinates"],
            state["codes"],
        )

    def _reset(self, tracks: int) -> None:
        """Take the last keyframe to have this many tracks, all of them unknown."""
        self._ids = np.full(tracks, -1)
        self._coordinates = np.full((tracks, 4), np.nan)
        self._codes = np.zeros((tracks, DESCRIPTOR_BYTES), np.uint8)

    def pack(self, T_odom_cam: np.ndarray, tracks: Tracks) -> TrackChanges:
        """Encode a keyframe's tracks. A continued track with a NaN range gets the predicted one."""
        kept = np.isin(self._sender_ids, tracks.ids)
        by_id = np.argsort(tracks.ids)
        old = by_id[np.searchsorted(tracks.ids, self._sender_ids[kept], sorter=by_id)]
        new = np.setdiff1d(by_id, old)
        coordinates = _to_coordinates(tracks)
        new = new[np.argsort(coordinates[new, 2], kind="stable")]  # so that azimuths differ little
        depths = self._predict_depths(kept, T_odom_cam)
        depth_residuals = np.nan_to_num(
            np.rint((coordinates[old, _DEPTH] - depths) / _STEPS[_DEPTH])
        )
        directions = self._predict_directions(kept, T_odom_cam, depth_residuals)
        direction_residuals = np.rint(
            (coordinates[old, _DIRECTION] - directions) / _STEPS[_DIRECTION]
        )
        redescribed = (tracks.codes[old] != self._codes[kept]).any(axis=1)
        changes = TrackChanges(
            kept=kept,
            residuals=np.hstack([depth_residuals, direction_residuals]).astype(np.int64),
            new=np.rint((coordinates[new] - _TYPICAL) / _STEPS).astype(np.int64),
            redescribed=redescribed,
            descriptors=tracks.codes[np.append(old[redescribed], new)],
        )
        self.unpack(T_odom_cam, changes)
        self._sender_ids = tracks.ids[np.append(old, new)]
        return changes

    def unpack(self, T_odom_cam: np.ndarray, changes: TrackChanges) -> Tracks:
        """Decode a keyframe's tracks. They get ids in the order in which they first appear."""
        kept, new_count = changes.kept, len(changes.new)
        if len(kept) != len(self._ids):
            self._reset(len(kept))
        depths = self._predict_depths(kept, T_odom_cam)
        directions = self._predict_directions(kept, T_odom_cam, changes.residuals[:, _DEPTH])
        continued = np.hstack([depths, directions]) + changes.residuals * _STEPS
        self._coordinates = np.vstack([continued, _TYPICAL + changes.new * _STEPS])
        self._coordinates[:, _DEPTH] = self._coordinates[:, _DEPTH].clip(_MIN_DEPTH, _MAX_DEPTH)
        self._ids = np.append(self._ids[kept], self._count + np.arange(new_count))
        self._codes = np.vstack(
            [self._codes[kept], np.zeros((new_count, DESCRIPTOR_BYTES), np.uint8)]
        )
        self._codes[np.append(changes.redescribed, np.ones(new_count, bool))] = changes.descriptors
        self._T_odom_cam, self._count = T_odom_cam, self._count + new_count
        known = np.isfinite(self._coordinates[:, 0])
        coordinates = self._coordinates[known]
        ranges_m, range_errors = np.exp(coordinates[:, _DEPTH].T)
        return Tracks(
            self._ids[known], _rays(coordinates), ranges_m, range_errors, self._codes[known]
        )

    def _predict_depths(self, kept: np.ndarray, T_odom_cam: np.ndarray) -> np.ndarray:
        """Predict the log range and the log range error of the kept tracks in the new camera."""
        ranges_m = np.linalg.norm(self._transfer(kept, T_odom_cam, 0.0), axis=1)
        return np.column_stack([np.log(ranges_m + 1e-9), self._coordinates[kept, 1]])

    def _predict_directions(
        self, kept: np.ndarray, T_odom_cam: np.ndarray, depth_residuals: np.ndarray
    ) -> np.ndarray:
        """Predict the azimuth and elevation of the kept tracks in the new camera.

        The new range is the better one, so its residual first corrects the old range.
        """
        return _angles(self._transfer(kept, T_odom_cam, depth_residuals[:, 0] * _STEPS[0]))

    def _transfer(
        self, kept: np.ndarray, T_odom_cam: np.ndarray, log_range_change: np.ndarray | float
    ) -> np.ndarray:
        """Return the last keyframe's kept points in the new camera, with their ranges changed."""
        coordinates = self._coordinates[kept]
        ranges_m = np.exp((coordinates[:, 0] + log_range_change).clip(_MIN_DEPTH[0], _MAX_DEPTH[0]))
        return transform(
            inverse(T_odom_cam) @ self._T_odom_cam, _rays(coordinates) * ranges_m[:, None]
        )


def _to_coordinates(tracks: Tracks) -> np.ndarray:
    depths = np.log(np.column_stack([tracks.ranges_m, tracks.range_errors])).clip(
        _MIN_DEPTH, _MAX_DEPTH
    )
    return np.hstack([depths, _angles(tracks.bearings)])


def _angles(p_cam: np.ndarray) -> np.ndarray:
    """Return the azimuth and elevation (N, 2) of points (N, 3)."""
    x, y, z = p_cam.T
    return np.column_stack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))])


def _rays(coordinates: np.ndarray) -> np.ndarray:
    """Return the unit bearings (N, 3) of tracks' coordinates (N, 4)."""
    angles = coordinates[:, _DIRECTION].T
    cos_azimuth, cos_elevation = np.cos(angles)
    sin_azimuth, sin_elevation = np.sin(angles)
    return np.column_stack(
        [cos_elevation * sin_azimuth, sin_elevation, cos_elevation * cos_azimuth]
    )
