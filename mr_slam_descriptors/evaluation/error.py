"""Absolute trajectory error (ATE): the RMS distance from the truth after one rigid alignment."""

from collections.abc import Sequence

import numpy as np

from mr_slam_descriptors.geometry import Trajectory

_MAX_GAP_NS = 500_000_000  # in the truth, to interpolate across


def ate_m(pairs: Sequence[tuple[Trajectory, Trajectory]]) -> float | None:
    """Of (estimate, truth) pairs that share one alignment. None if too few poses have a truth."""
    rows = np.vstack([np.zeros((0, 6)), *(_side_by_side(*pair) for pair in pairs)])
    if len(rows) < 3:
        return None
    estimate, truth = np.hsplit(rows - rows.mean(axis=0), 2)
    U, _, Vt = np.linalg.svd(estimate.T @ truth)  # Kabsch
    U[:, 2] *= np.linalg.det(U @ Vt)
    return float(np.sqrt(np.square(estimate @ U @ Vt - truth).sum(axis=1).mean()))


def _side_by_side(estimate: Trajectory, truth: Trajectory) -> np.ndarray:
    times, known = (each.stamps_ns - truth.stamps_ns[0] for each in (estimate, truth))
    before, after = np.searchsorted(known, times, "right") - 1, np.searchsorted(known, times)
    inside = (before >= 0) & (after < len(known))
    inside[inside] = known[after[inside]] - known[before[inside]] <= _MAX_GAP_NS
    expected = [np.interp(times[inside], known, axis) for axis in truth.poses[:, :3, 3].T]
    return np.column_stack([estimate.poses[inside, :3, 3], *expected])
