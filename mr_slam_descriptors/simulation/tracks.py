"""Simulates a robot's keyframes directly, with realistic errors and without rendering images."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from mr_slam_descriptors.numerics.geometry import (
    GRAVITY_M_S2,
    Trajectory,
    about_z,
    from_vector,
    inverse,
    pose,
    to_vector,
    transform,
    unit,
)
from mr_slam_descriptors.numerics.tables import Table
from mr_slam_descriptors.protocol.chain import TrackChain, Tracks
from mr_slam_descriptors.protocol.records import DESCRIPTOR_BITS, ImuPreintegration, Keyframe
from mr_slam_descriptors.robot.descriptors.patches import patch_sides_m
from mr_slam_descriptors.simulation.motion import AISLE_SPACING_M, Motion
from mr_slam_descriptors.simulation.sensing import simulated_rig

PERIOD_S = 0.4

_RIG = simulated_rig(1)
# A keyframe has about as many tracks as a real one, and loses this share of them to the next.
_TRACKS, _LOST_SHARE = 140, 0.12
# A landmark is visible between these ranges, if its bearing's z is at least the third number.
_NEAREST_M, _FARTHEST_M, _LEAST_FORWARD = 1.5, 12.0, 0.75
# These are standard sigmas, of which the range's is relative. An outlier's are 15 times larger.
_BEARING_ERROR_RAD, _RANGE_ERROR, _OUTLIER_SHARE = 0.0007, 0.02, 0.04
# A descriptor is the signs of a sum: the landmark's look at that patch size, its look from that
# side, and noise. From one side, two differ in 10 bits, as on real flights; from opposite, in 25.
_SIZES, _SIDE_WEIGHT, _NOISE_WEIGHT = 3, 0.65, 0.42
# This share of landmarks has one of a few common looks, as repeated structure does.
_LOOK_ALIKE_SHARE, _LOOK_ALIKE_KINDS = 0.1, 50
_LANDMARKS_PER_M2 = 2.5
# The odometry has one error of scale per session, and random errors in rad and m per keyframe.
_SCALE_ERROR, _STEP_ERRORS = 0.01, np.repeat([1e-4, 0.004], 3)


@dataclass(frozen=True)
class Scenery(Table):
    """Landmarks, each with the random appearance from which its descriptors are drawn."""

    points: np.ndarray  # (N, 3)
    strengths: np.ndarray  # (N,): how readily a robot takes each for a corner
    looks: np.ndarray  # (N, 5, 64): at each size, then from the east and from the north

    @classmethod
    def at(cls, points: np.ndarray, rng: np.random.Generator) -> "Scenery":
        """Return landmarks at the points, of which a share look alike to cause false matches."""
        looks = rng.standard_normal((len(points), _SIZES + 2, DESCRIPTOR_BITS), np.float32)
        alike = np.flatnonzero(rng.random(len(points)) < _LOOK_ALIKE_SHARE)
        looks[alike] = looks[rng.integers(min(_LOOK_ALIKE_KINDS, len(points)), size=len(alike))]
        return cls(points, rng.normal(size=len(points)), looks)

    @classmethod
    def warehouse(cls, aisles: int, seed: int) -> "Scenery":
        """Return landmarks that are scattered around the aisles of a `Patrol`."""
        rng = np.random.default_rng(seed)
        near, far = -AISLE_SPACING_M, AISLE_SPACING_M * aisles
        count = round(_LANDMARKS_PER_M2 * (far - near) ** 2)
        return cls.at(rng.uniform((near, near, 0), (far, far, 5), (count, 3)), rng)


@dataclass(frozen=True)
class TrackSimulation:
    """One robot's session, as the keyframes that it would send and their ground truth."""

    scenery: Scenery
    motion: Motion
    count: int  # of keyframes
    seed: int
    drift_rad: float = 3e-4  # of yaw at each keyframe, besides the random errors

    def truth(self) -> Trajectory:
        """Return the true pose at each keyframe."""
        times_s = PERIOD_S * np.arange(self.count)
        stamps_ns = self.seed * 10**12 + np.rint(1e9 * times_s).astype(np.int64)
        return Trajectory(stamps_ns, self.motion.T_world_imu(times_s))

    def keyframes(self) -> Iterator[Keyframe]:
        """Yield the keyframes, whose poses are in a drifting odometry frame of their own."""
        rng, truth, chain = np.random.default_rng(self.seed), self.truth(), TrackChain()
        T_imu_cam, scale = _RIG.cameras[0].T_imu_cam, rng.lognormal(0, _SCALE_ERROR)
        tracker = _Tracker(self.scenery, scale, rng)
        odometry, imu = self._odometry(truth.poses, scale, rng), self._imu(truth.poses, rng)
        for stamp_ns, T_world_imu, T_odom_imu, preintegration in zip(
            truth.stamps_ns.tolist(), truth.poses, odometry, imu, strict=True
        ):
            changes = chain.pack(T_odom_imu @ T_imu_cam, tracker.observe(T_world_imu @ T_imu_cam))
            yield Keyframe(stamp_ns, T_odom_imu, T_imu_cam, False, preintegration, changes)

    def _odometry(self, truth: np.ndarray, scale: float, rng: np.random.Generator) -> np.ndarray:
        """Return odometry poses whose yaw and position drift, while gravity holds their tilt."""
        errors = rng.normal(0, _STEP_ERRORS, (self.count, 6))
        yaws = rng.uniform(-3, 3) + np.cumsum(self.drift_rad + 3 * errors[:, 2])
        R_odom_world = np.array([about_z(yaw) for yaw in yaws])
        steps = scale * np.diff(truth[:, :3, 3], axis=0, prepend=0) + errors[:, 3:]
        positions = np.einsum("nij,nj->ni", R_odom_world, steps).cumsum(axis=0)
        wobble = from_vector(errors)[:, :3, :3]
        return pose(R_odom_world @ truth[:, :3, :3] @ wobble, positions)

    def _imu(self, truth: np.ndarray, rng: np.random.Generator) -> list[ImuPreintegration | None]:
        """Return each keyframe's noisy IMU preintegration, which the first keyframe lacks."""
        times_s, noise = PERIOD_S * np.arange(self.count), _RIG.imu_noise.as_array()
        early, late = (self.motion.T_world_imu(times_s + dt)[:, :3, 3] for dt in (-1e-4, 1e-4))
        v = (late - early) / 2e-4
        v_gravity = np.array([0, 0, GRAVITY_M_S2 * PERIOD_S])
        delta_v = np.diff(v, axis=0) + v_gravity
        delta_p = np.diff(truth[:, :3, 3], axis=0) - (v[:-1] - v_gravity / 2) * PERIOD_S
        in_imu_frame = np.stack([delta_v, delta_p], axis=1) @ truth[:-1, :3, :3]
        turns = to_vector(inverse(truth[:-1]) @ truth[1:])[:, None, :3]
        sigmas = PERIOD_S**0.5 * noise[[0, 1, 1], None] * [[1], [1], [PERIOD_S / 3**0.5]]
        measured = rng.normal(np.hstack([turns, in_imu_frame]), sigmas)
        return [None, *(ImuPreintegration(a, b, c, np.zeros(6), noise) for a, b, c in measured)]


class _Tracker:
    """Stands in for the feature tracker, the triangulation and the descriptor network."""

    def __init__(self, scenery: Scenery, scale: float, rng: np.random.Generator) -> None:
        self._scenery, self._scale, self._rng = scenery, scale, rng
        self._tree = KDTree(scenery.points)
        self._tracked = np.zeros(0, int)  # the indices of landmarks
        # The rest describes each landmark's current track.
        self._ids = np.arange(len(scenery))
        self._sizes = np.full(len(scenery), -1)
        self._codes = np.zeros((len(scenery), DESCRIPTOR_BITS // 8), np.uint8)

    def observe(self, T_world_cam: np.ndarray) -> Tracks:
        """Return the tracks at a camera pose, with noise and a share of outliers."""
        rng, seen = self._rng, self._choose(T_world_cam)
        p_cam = transform(inverse(T_world_cam), self._scenery.points[seen])
        ranges_m = self._scale * np.linalg.norm(p_cam, axis=1)
        self._describe(seen, ranges_m, T_world_cam[:3, 3])
        errors = np.where(rng.random(len(seen)) < _OUTLIER_SHARE, 15, 1)
        bearings = unit(rng.normal(unit(p_cam), _BEARING_ERROR_RAD * errors[:, None]))
        ranges_m *= rng.lognormal(0, _RANGE_ERROR * errors)
        claimed = np.full(len(seen), _RANGE_ERROR)
        return Tracks(self._ids[seen], bearings, ranges_m, claimed, self._codes[seen])

    def _choose(self, T_world_cam: np.ndarray) -> np.ndarray:
        """Return the landmarks to track: most of the last ones, then the strongest others."""
        rng = self._rng
        near = np.array(self._tree.query_ball_point(T_world_cam[:3, 3], _FARTHEST_M), int)
        p_cam = transform(inverse(T_world_cam), self._scenery.points[near])
        visible = near[(unit(p_cam)[:, 2] > _LEAST_FORWARD) & (p_cam[:, 2] > _NEAREST_M)]
        kept = np.isin(visible, self._tracked) & (rng.random(len(visible)) > _LOST_SHARE)
        priority = np.where(kept, 100, 0) + rng.normal(self._scenery.strengths[visible])
        chosen = np.argsort(-priority)[:_TRACKS]
        self._tracked, new = visible[chosen], visible[chosen[~kept[chosen]]]
        self._ids[new] += len(self._scenery)
        self._sizes[new] = -1
        return self._tracked

    def _describe(self, seen: np.ndarray, ranges_m: np.ndarray, p_world_cam: np.ndarray) -> None:
        """Draw a descriptor for each track that is new, or whose patch has changed size."""
        sizes = np.log2(patch_sides_m(ranges_m)).astype(int) % _SIZES
        due = sizes != self._sizes[seen]
        self._sizes[seen] = sizes
        looks, sides = self._scenery.looks[seen[due]], self._scenery.points[seen[due]] - p_world_cam
        values = looks[np.arange(len(looks)), sizes[due]]
        values += _SIDE_WEIGHT * np.einsum("nk,nkb->nb", unit(sides[:, :2]), looks[:, _SIZES:])
        self._codes[seen[due]] = np.packbits(self._rng.normal(values, _NOISE_WEIGHT) > 0, axis=1)
