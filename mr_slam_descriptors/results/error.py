"""Absolute trajectory error (ATE): the RMS distance from ground truth after one rigid alignment."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import Trajectory
from mr_slam_descriptors.results.naming import robot_of

# Ground truth is interpolated across gaps up to this long. A longer limit would score more poses,
# but against a straight line that the robot may not have followed.
_MAX_GAP_NS = 500_000_000
_MIN_POSES = 3  # fewer positions do not determine a rigid alignment

Pair = tuple[Trajectory, Trajectory]  # an estimate and its ground truth


def with_truths(
    trajectories: Mapping[str, Trajectory], truths: Mapping[str, Trajectory]
) -> dict[str, Pair]:
    """Pair each trajectory with its robot's ground truth, and leave out those that have none."""
    return {
        name: (trajectory, truths[robot_of(name)])
        for name, trajectory in trajectories.items()
        if robot_of(name) in truths
    }


def ate_m(pairs: Sequence[Pair]) -> float | None:
    """Return the ATE of trajectories under one shared alignment, or None if it is undetermined."""
    errors = errors_over_time(pairs)
    if not errors:
        return None
    errors_m = np.vstack(errors)[:, 1]
    return float(np.sqrt(np.square(errors_m).mean()))


def errors_over_time(pairs: Sequence[Pair]) -> list[np.ndarray]:
    """Return the position error of each pose, under one alignment that all the pairs share.

    Each pair gets an (N, 2) array of seconds since its first pose and error in metres. The list is
    empty if too few poses have ground truth.
    """
    associated = [_associate(estimate, truth) for estimate, truth in pairs]
    counts = [len(times_s) for times_s, _, _ in associated]
    if sum(counts) < _MIN_POSES:
        return []
    times_s, p_estimate, p_truth = map(np.concatenate, zip(*associated, strict=True))
    errors = np.column_stack([times_s, _distances_after_alignment(p_estimate, p_truth)])
    return np.split(errors, np.cumsum(counts)[:-1])


def _distances_after_alignment(p_estimate: np.ndarray, p_truth: np.ndarray) -> np.ndarray:
    """Fit positions (N, 3) to the true ones by a rigid motion, and return how far off each is."""
    p_estimate, p_truth = p_estimate - p_estimate.mean(axis=0), p_truth - p_truth.mean(axis=0)
    with warnings.catch_warnings():
        # For a parked robot or a straight path many rotations fit equally well. Any will do.
        warnings.filterwarnings("ignore", "Optimal rotation is not uniquely")
        R_truth_estimate, _ = Rotation.align_vectors(p_truth, p_estimate)
    return np.linalg.norm(R_truth_estimate.apply(p_estimate) - p_truth, axis=1)


def _associate(
    estimate: Trajectory, truth: Trajectory
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Interpolate the ground truth at the estimate's stamps, wherever it covers them.

    Return the seconds since the estimate's first pose, the estimated positions and the true ones.
    """
    # np.interp works in floats, which hold nanoseconds exactly only near zero.
    times_ns = estimate.stamps_ns - truth.stamps_ns[0]
    truth_ns = truth.stamps_ns - truth.stamps_ns[0]
    before = np.searchsorted(truth_ns, times_ns, "right") - 1
    after = np.searchsorted(truth_ns, times_ns)
    inside = np.flatnonzero((before >= 0) & (after < len(truth_ns)))
    gaps_ns = truth_ns[after[inside]] - truth_ns[before[inside]]
    covered = inside[gaps_ns <= _MAX_GAP_NS]
    coordinates = [np.interp(times_ns[covered], truth_ns, axis) for axis in truth.poses[:, :3, 3].T]
    times_s = 1e-9 * (times_ns[covered] - times_ns[:1])
    return times_s, estimate.poses[covered, :3, 3], np.column_stack(coordinates)
