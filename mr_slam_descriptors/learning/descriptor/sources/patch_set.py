"""Patches that are labelled with the 3D point that each one shows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mr_slam_descriptors.robot.descriptors.patches import SIDE

# More evaluation pairs give a steadier FPR95, and take longer to score.
_MAX_MATCHING_PAIRS = 50_000
_NON_MATCHING_PAIRS = 200_000


@dataclass(frozen=True)
class EvaluationPairs:
    """Matching and non-matching pairs of patches, on which a descriptor is scored."""

    patches: np.ndarray  # (N, side, side) uint8
    pairs: np.ndarray  # (M, 2): rows of `patches`
    matching: np.ndarray  # (M,) bool


@dataclass(frozen=True)
class PatchSet:
    """Patches, grouped by the point that they show."""

    patches: np.ndarray  # (N, 32, 32) uint8; the views of a point follow each other
    views: np.ndarray  # (points,): how many each point has, two or more

    @classmethod
    def labelled(cls, patches: np.ndarray, points: np.ndarray) -> "PatchSet":
        """Group patches by their labels in `points`, and drop each point that has only one view."""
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
        """Draw two different views of each of `points`, and return their rows (2, len(points))."""
        views, starts = self.views[points], self.starts[points]
        first = rng.integers(views)
        second = (first + rng.integers(1, views)) % views
        return starts + np.stack([first, second])

    def evaluation_pairs(self, rng: np.random.Generator) -> EvaluationPairs:
        """Draw a matching pair for each point, up to a limit, and many non-matching pairs."""
        points = rng.permutation(len(self.views))[:_MAX_MATCHING_PAIRS]
        count = len(points)
        # A pair joins one point's first view to the second view of the point `offset` further on.
        first = np.append(np.arange(count), rng.integers(count, size=_NON_MATCHING_PAIRS))
        offsets = np.append(np.zeros(count, int), rng.integers(1, count, _NON_MATCHING_PAIRS))
        pairs = np.column_stack([first, count + (first + offsets) % count])
        patches = self.patches[self.draw_pairs(points, rng).ravel()]  # first views, then second
        return EvaluationPairs(patches, pairs, matching=offsets == 0)
