"""Tracks from keyframe to keyframe: each costs only its miss from where it was expected.

The robot and the server each hold a chain, and feed it the same changes. Expectations are not
rounded, so the two stay within a rounding error of each other on any hardware.
"""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import inverse, transform
from mr_slam_descriptors.protocol.records import DESCRIPTOR_BYTES, TrackChanges

# A track is four numbers, in these steps: log range, log error of range, azimuth and elevation.
_STEPS = np.array([0.01, np.log(2), 5e-4, 5e-4])  # the last are a quarter of a pixel on EuRoC
_TYPICAL = np.array([np.log(5.0), np.log(0.02), 0, 0])  # counted from, to keep numbers small
_LEAST, _MOST = np.log([0.02, 0.005]), np.log([2000.0, 0.64])
_DEPTH, _DIRECTION = slice(0, 2), slice(2, 4)


@dataclass(frozen=True)
class Tracks:
    """What a keyframe sees."""

    ids: np.ndarray  # (N,): a track keeps its id from keyframe to keyframe
    bearings: np.ndarray  # (N, 3): unit rays in the camera
    ranges_m: np.ndarray  # (N,)
    range_errors: np.ndarray  # (N,): deviation of the range, as a share of it
    codes: np.ndarray  # (N, 8) uint8: each one's latest descriptor


class TrackChain:
    def __init__(self) -> None:
        self._count = 0  # of tracks so far, which numbers them
        self._T_odom_cam = np.eye(4)
        self._sender_ids = np.zeros(0, np.int64)
        self._forget(0)

    def break_off(self) -> None:
        """A keyframe was lost. The tracks that it handed on stay unknown until they end."""
        self._forget(0)

    def _forget(self, tracks: int) -> None:
        self._ids = np.full(tracks, -1)
        self._numbers = np.full((tracks, 4), np.nan)
        self._codes = np.zeros((tracks, DESCRIPTOR_BYTES), np.uint8)

    def pack(self, T_odom_cam: np.ndarray, tracks: Tracks) -> TrackChanges:
        """On the robot. A track of the last keyframe may leave its range to the chain, as NaN."""
        kept = np.isin(self._sender_ids, tracks.ids)
        by_id = np.argsort(tracks.ids)
        old = by_id[np.searchsorted(tracks.ids, self._sender_ids[kept], sorter=by_id)]
        numbers, new = _to_numbers(tracks), np.setdiff1d(by_id, old)
        new = new[np.argsort(numbers[new, 2], kind="stable")]  # so that azimuths differ little
        depths = self._expect_depths(kept, T_odom_cam)
        depth_misses = np.nan_to_num(np.rint((numbers[old, _DEPTH] - depths) / _STEPS[_DEPTH]))
        directions = self._expect_directions(kept, T_odom_cam, depth_misses)
        misses = np.rint((numbers[old, _DIRECTION] - directions) / _STEPS[_DIRECTION])
        renewed = (tracks.codes[old] != self._codes[kept]).any(axis=1)
        changes = TrackChanges(
            kept,
            np.hstack([depth_misses, misses]).astype(np.int64),
            np.rint((numbers[new] - _TYPICAL) / _STEPS).astype(np.int64),
            renewed,
            tracks.codes[np.append(old[renewed], new)],
        )
        self.unpack(T_odom_cam, changes)
        self._sender_ids = tracks.ids[np.append(old, new)]
        return changes

    def unpack(self, T_odom_cam: np.ndarray, changes: TrackChanges) -> Tracks:
        """On the server. Tracks are numbered as they are born."""
        kept, born = changes.kept, len(changes.born)
        if len(kept) != len(self._ids):
            self._forget(len(kept))
        depths = self._expect_depths(kept, T_odom_cam)
        directions = self._expect_directions(kept, T_odom_cam, changes.residuals[:, _DEPTH])
        followed = np.hstack([depths, directions]) + changes.residuals * _STEPS
        self._numbers = np.vstack([followed, _TYPICAL + changes.born * _STEPS])
        self._numbers[:, _DEPTH] = self._numbers[:, _DEPTH].clip(_LEAST, _MOST)
        self._ids = np.append(self._ids[kept], self._count + np.arange(born))
        self._codes = np.vstack([self._codes[kept], np.zeros((born, DESCRIPTOR_BYTES), np.uint8)])
        self._codes[np.append(changes.renewed, np.ones(born, bool))] = changes.descriptors
        self._T_odom_cam, self._count = T_odom_cam, self._count + born
        known = np.isfinite(self._numbers[:, 0])
        numbers = self._numbers[known]
        ranges_m, range_errors = np.exp(numbers[:, _DEPTH].T)
        return Tracks(self._ids[known], _rays(numbers), ranges_m, range_errors, self._codes[known])

    def _expect_depths(self, kept: np.ndarray, T_odom_cam: np.ndarray) -> np.ndarray:
        ranges_m = np.linalg.norm(self._carry(kept, T_odom_cam, 0.0), axis=1)
        return np.column_stack([np.log(ranges_m + 1e-9), self._numbers[kept, 1]])

    def _expect_directions(
        self, kept: np.ndarray, T_odom_cam: np.ndarray, depth_misses: np.ndarray
    ) -> np.ndarray:
        """The new range is the better one, so it corrects the old before the direction is found."""
        return _angles(self._carry(kept, T_odom_cam, depth_misses[:, 0] * _STEPS[0]))

    def _carry(
        self, kept: np.ndarray, T_odom_cam: np.ndarray, stretch: np.ndarray | float
    ) -> np.ndarray:
        """The last keyframe's points in the new camera, with `stretch` added to log ranges."""
        numbers = self._numbers[kept]
        ranges_m = np.exp((numbers[:, 0] + stretch).clip(_LEAST[0], _MOST[0]))
        return transform(inverse(T_odom_cam) @ self._T_odom_cam, _rays(numbers) * ranges_m[:, None])


def _to_numbers(tracks: Tracks) -> np.ndarray:
    depths = np.log(np.column_stack([tracks.ranges_m, tracks.range_errors])).clip(_LEAST, _MOST)
    return np.hstack([depths, _angles(tracks.bearings)])


def _angles(p_cam: np.ndarray) -> np.ndarray:
    x, y, z = p_cam.T
    return np.column_stack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))])


def _rays(numbers: np.ndarray) -> np.ndarray:
    (cos_across, cos_down), (sin_across, sin_down) = (
        f(numbers[:, _DIRECTION].T) for f in (np.cos, np.sin)
    )
    return np.column_stack([cos_down * sin_across, sin_down, cos_down * cos_across])
