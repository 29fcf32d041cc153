"""Joint visual-inertial bundle adjustment of one map: a pure function of a bundle.

It refines every keyframe and landmark, each session's velocities and biases, and what its
calibration residuals of the lens and the camera's extrinsics.
"""

from dataclasses import dataclass
from itertools import pairwise

import gtsam
import numpy as np
from gtsam.symbol_shorthand import K, L, T
from gtsam_unstable import ProjectionFactorPPPCCal3DS2

from mr_slam_descriptors.numerics.geometry import inverse, level_alignment, unit
from mr_slam_descriptors.server.loops.revisits import revisit_matches
from mr_slam_descriptors.server.map.landmarks import Observations, fuse, thin
from mr_slam_descriptors.server.map.session import MapKeyframe, noise_scales
from mr_slam_descriptors.server.optimisation.imu_factors import add_imu
from mr_slam_descriptors.server.optimisation.pose_graph import (
    add_edges,
    anchored,
    descend,
    poses_in,
)
from mr_slam_descriptors.server.optimisation.reduced_graph import Edges

# In one hall their system is nearly dense, so time goes with the cube. Those at rest are a chain.
MAX_MOVING_KEYFRAMES = 2500

_BEARING_ERROR_RAD = 0.001
_KERNEL_WIDTH = 1.0  # standard deviations
# A large map has many loops and starts close, and its steps are dear.
_SMALL_MAP_KEYFRAMES, _SMALL_MAP_STEPS, _STEPS = 500, 15, 6
# What a calibration may miss. The lens's terms are gtsam's Cal3DS2, for a unit focal length.
_LENS_ERRORS = np.array([0.003, 0.003, 1e-5, 0.003, 0.003, 0.01, 0.005, 0.0003, 0.0003])
_EXTRINSICS_ERRORS = np.repeat([0.005, 0.002], 3)  # rad, m
# The odometry saw more views and tracks than were sent. Its steps count, though loosely.
_STEP_ERROR_RAD, _STEP_ERROR_M, _STEP_ERROR_PER_M = 0.001, 0.003, 0.015
_MONO_STRETCH = 0.5  # along a step: one camera's errors of scale are all alike, and would add up
_AMPLE_OBSERVATIONS_PER_S = 300
_STEREO_RANGE_ERROR = 0.03
_LITTLE_PARALLAX_RAD, _LOOSE_RANGE_ERROR = 0.01, 0.5


@dataclass(frozen=True)
class Bundle:
    keyframes: dict[int, list[MapKeyframe]]  # by session, rising
    T_map_imu: dict[int, np.ndarray]  # by session: a guess (keyframes, 4, 4)
    matches: np.ndarray  # (N, 2): track numbers that loops have paired


def adjust(bundle: Bundle) -> dict[int, np.ndarray]:
    """Each session's T_map_imu. The map keeps its origin and heading."""
    keyframes = [keyframe for each in bundle.keyframes.values() for keyframe in each]
    counts = [len(each) for each in bundle.keyframes.values()]
    sessions, starts = np.repeat(list(bundle.keyframes), counts), np.cumsum([0, *counts])
    guess = np.concatenate([bundle.T_map_imu[session] for session in bundle.keyframes])

    matches = np.vstack([bundle.matches, *revisit_matches(keyframes, sessions, guess)])
    observations = thin(fuse(keyframes, sessions, guess, matches))
    if not len(observations):
        return bundle.T_map_imu  # the images add nothing to the odometry

    graph, values = anchored(guess)
    seeing = set(sessions[observations.keyframes].tolist())
    for (session, own), first in zip(bundle.keyframes.items(), starts.tolist(), strict=False):
        add_imu(graph, values, own, first, bundle.T_map_imu[session])
        add_edges(graph, _odometry_edges(own, first))
        # METIS corrupts the heap on variables that have only a prior, so none may be added.
        if session in seeing:
            _add_camera(graph, values, session, own[0].T_imu_cam)
    _add_observations(graph, values, observations, sessions)
    _add_ranges(graph, observations, keyframes, guess)

    steps = _SMALL_MAP_STEPS if len(keyframes) <= _SMALL_MAP_KEYFRAMES else _STEPS
    poses = poses_in(descend(graph, values, steps))[: len(guess)]  # the extrinsics' keys sort last
    poses = level_alignment(guess[0], poses[0]) @ poses
    return dict(zip(bundle.keyframes, np.split(poses, starts[1:-1]), strict=True))


def _odometry_edges(keyframes: list[MapKeyframe], first: int) -> Edges:
    poses = np.array([keyframe.T_odom_imu for keyframe in keyframes])
    steps, keys = inverse(poses[:-1]) @ poses[1:], first + np.arange(len(poses) - 1)
    back = inverse(steps)[:, :3, 3]
    errors_m = _STEP_ERROR_M + _STEP_ERROR_PER_M * np.linalg.norm(back, axis=1)
    stretch = np.array([_stretch(a, b) for a, b in pairwise(keyframes)])[:, None] * back
    errors = np.column_stack([np.full_like(errors_m, _STEP_ERROR_RAD), errors_m]) * noise_scales(
        keyframes
    )
    covariances = np.repeat(errors**2, 3, axis=1)[:, None] * np.eye(6)
    covariances[:, 3:, 3:] += stretch[:, :, None] * stretch[:, None, :]
    return Edges(keys, keys + 1, steps, np.linalg.inv(covariances))


def _stretch(before: MapKeyframe, after: MapKeyframe) -> float:
    """By what share the step's length may change: the more was sent, the less the odometry adds."""
    if after.stereo or not after.imu:
        return 0.0
    ample = _AMPLE_OBSERVATIONS_PER_S * max(after.stamp_ns - before.stamp_ns, 1) * 1e-9
    return _MONO_STRETCH * min(len(after.tracks.ids) / ample, 1) ** 2


def _add_camera(
    graph: gtsam.NonlinearFactorGraph, values: gtsam.Values, session: int, T_imu_cam: np.ndarray
) -> None:
    """Bearings are already undistorted, so the lens starts as the identity."""
    lens, extrinsics = gtsam.Cal3DS2(1, 1, 0, 0, 0, 0, 0, 0, 0), gtsam.Pose3(T_imu_cam)
    values.insert(K(session), lens)
    values.insert(T(session), extrinsics)
    errors = gtsam.noiseModel.Diagonal.Sigmas
    graph.add(gtsam.PriorFactorCal3DS2(K(session), lens, errors(_LENS_ERRORS)))
    graph.add(gtsam.PriorFactorPose3(T(session), extrinsics, errors(_EXTRINSICS_ERRORS)))


def _add_observations(
    graph: gtsam.NonlinearFactorGraph,
    values: gtsam.Values,
    observations: Observations,
    sessions: np.ndarray,
) -> None:
    positions = observations.positions()
    for landmark in np.unique(observations.landmarks).tolist():
        values.insert(L(landmark), positions[landmark])
    # An angle covers more of the image plane towards its edge.
    forward = observations.bearings[:, 2:]
    spreads, rings = np.unique((forward[:, 0] ** -1.5).round(1), return_inverse=True)
    noises = [_robust(2, _BEARING_ERROR_RAD * spread) for spread in spreads]
    columns = (
        rings,
        observations.keyframes,
        sessions[observations.keyframes],
        observations.landmarks,
    )
    rows = np.column_stack(columns).tolist()
    for point, (ring, key, session, landmark) in zip(
        observations.bearings[:, :2] / forward, rows, strict=True
    ):
        keys = key, T(session), L(landmark), K(session)
        graph.add(ProjectionFactorPPPCCal3DS2(point, noises[ring], *keys))


def _add_ranges(
    graph: gtsam.NonlinearFactorGraph,
    observations: Observations,
    keyframes: list[MapKeyframe],
    T_map_imu: np.ndarray,
) -> None:
    """One range for each stereo track, and a loose one to hold a landmark without parallax."""
    cameras = (T_map_imu @ np.array([keyframe.T_imu_cam for keyframe in keyframes]))[:, :3, 3]
    rays = unit(observations.positions()[observations.landmarks] - cameras[observations.keyframes])
    _, firsts, landmarks = np.unique(observations.landmarks, return_index=True, return_inverse=True)
    parallax = np.zeros(len(firsts))
    np.maximum.at(parallax, landmarks, np.linalg.norm(rays - rays[firsts[landmarks]], axis=1))
    stereo = np.array([keyframe.stereo for keyframe in keyframes])[observations.keyframes]
    errors = np.where(
        stereo, np.hypot(observations.range_errors, _STEREO_RANGE_ERROR), _LOOSE_RANGE_ERROR
    )
    rows = np.flatnonzero(stereo | (parallax[landmarks] < _LITTLE_PARALLAX_RAD))
    for row in rows[np.unique(observations.tracks[rows], return_index=True)[1]]:
        key, range_m = observations.keyframes[row], observations.ranges_m[row]
        noise, extrinsics = _robust(1, errors[row] * range_m), gtsam.Pose3(keyframes[key].T_imu_cam)
        landmark = L(observations.landmarks[row])
        graph.add(gtsam.RangeFactorWithTransform3D(key, landmark, range_m, noise, extrinsics))


def _robust(dimensions: int, deviation: float) -> gtsam.noiseModel.Robust:
    kernel = gtsam.noiseModel.mEstimator.Cauchy.Create(_KERNEL_WIDTH)
    return gtsam.noiseModel.Robust.Create(
        kernel, gtsam.noiseModel.Isotropic.Sigma(dimensions, deviation)
    )
