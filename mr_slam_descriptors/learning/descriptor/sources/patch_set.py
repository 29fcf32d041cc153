"""Patches, labelled with the point that each shows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mr_slam_descriptors.robot.descriptors.patches import SIDE

_TRIAL_POINTS, _TRIAL_MISMATCHES = 50_000, 200_000


@dataclass(frozen=True)
class Trial:
    """Pairs to score a descriptor on."""

    patches: np.ndarray  # (N, side, side) uint8
    pairs: np.ndarray  # (M, 2): rows of `patches`
    matching: np.ndarray  # (M,) bool


@dataclass(frozen=True)
class PatchSet:
    patches: np.ndarray  # (N, 32, 32) uint8; the views of a point follow each other
    views: np.ndarray  # (points,): how many each point has, two or more

    @classmethod
    def labelled(cls, patches: np.ndarray, points: np.ndarray) -> "PatchSet":
        """From patches in any order, less those that are their point's only view."""
        _, labels, views = np.unique(points, return_inverse=True, return_counts=True)
        order = np.argsort(labels, kind="stable")
        kept = patches[order[views[labels[order]] > 1]]
        return cls(kept.round().astype(np.uint8, copy=False), views[views > 1])

    @classmethod
    def joined(cls, sets: Iterable["PatchSet"]) -> "PatchSet":
        parts = [cls(np.zeros((0, SIDE, SIDE), np.uint8), np.zeros(0, int)), *sets]
        patches = np.concatenate([part.patches for part in parts])
        return cls(patches, np.concatenate([part.views for part in parts]))

    @cached_property
    def starts(self) -> np.ndarray:
        """The row of each point's first view."""
        return np.cumsum(self.views) - self.views

    def draw_pairs(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The rows (2, *points.shape) of two different views of each of `points`."""
        views, starts = self.views[points], self.starts[points]
        first = rng.integers(views)
        return starts + np.stack([first, (first + rng.integers(1, views)) % views])

    def trial(self, rng: np.random.Generator) -> "Trial":
        """A matching pair for each point, up to a limit, and many more that do not match."""
        points = rng.permutation(len(self.views))[:_TRIAL_POINTS]
        count = len(points)
        first = np.append(np.arange(count), rng.integers(count, size=_TRIAL_MISMATCHES))
        steps = np.append(np.zeros(count, int), rng.integers(1, count, _TRIAL_MISMATCHES))
        pairs = np.column_stack([first, count + (first + steps) % count])
        return Trial(self.patches[self.draw_pairs(points, rng).ravel()], pairs, steps == 0)
