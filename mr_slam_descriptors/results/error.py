"""Absolute trajectory error (ATE): the RMS distance from the truth after one rigid alignment."""

from collections.abc import Mapping, Sequence

import numpy as np

from mr_slam_descriptors.numerics.geometry import Trajectory

_MAX_GAP_NS = 500_000_000  # in the truth, to interpolate across

Pair = tuple[Trajectory, Trajectory]  # an estimate and its truth


def with_truths(
    trajectories: Mapping[str, Trajectory], truths: Mapping[str, Trajectory]
) -> dict[str, Pair]:
    """`<robot>.2` has the truth of `<robot>`."""
    robots = {name: name.partition(".")[0] for name in trajectories}
    return {name: (trajectories[name], truths[r]) for name, r in robots.items() if r in truths}


def ate_m(pairs: Sequence[Pair]) -> float | None:
    """Of pairs that share one alignment. None if too few poses have a truth."""
    if not (errors := errors_over_time(pairs)):
        return None
    return float(np.sqrt(np.square(np.vstack(errors)[:, 1]).mean()))


def errors_over_time(pairs: Sequence[Pair]) -> list[np.ndarray]:
    """For each pair, rows of seconds since its first pose and metres. None, if too few."""
    parts = [_side_by_side(*pair) for pair in pairs]
    if sum(map(len, parts)) < 3:
        return []
    rows = np.vstack(parts)
    estimate, truth = np.hsplit(rows[:, 1:] - rows[:, 1:].mean(axis=0), 2)
    U, _, Vt = np.linalg.svd(estimate.T @ truth)  # Kabsch
    U[:, 2] *= np.linalg.det(U @ Vt)
    errors = np.column_stack([rows[:, 0], np.linalg.norm(estimate @ U @ Vt - truth, axis=1)])
    return np.split(errors, np.cumsum([len(part) for part in parts[:-1]], dtype=int))


def _side_by_side(estimate: Trajectory, truth: Trajectory) -> np.ndarray:
    times, known = (each.stamps_ns - truth.stamps_ns[0] for each in (estimate, truth))
    before, after = np.searchsorted(known, times, "right") - 1, np.searchsorted(known, times)
    inside = (before >= 0) & (after < len(known))
    inside[inside] = known[after[inside]] - known[before[inside]] <= _MAX_GAP_NS
    expected = [np.interp(times[inside], known, axis) for axis in truth.poses[:, :3, 3].T]
    ages_s = 1e-9 * (times[inside] - times[:1])
    return np.column_stack([ages_s, estimate.poses[inside, :3, 3], *expected])
