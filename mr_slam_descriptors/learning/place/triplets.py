"""The triplet loss across the two streams, and the mining that it rests on."""

from dataclasses import dataclass

import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from mr_slam_descriptors.learning.place.photos import Photos

MARGIN = 0.1  # of the distance between unit vectors
NEGATIVES = 5


@dataclass(frozen=True)
class Pairs:
    """Which reference images show a query's place. An image and itself are in neither mask."""

    near: Tensor  # (queries, references) bool
    far: Tensor  # (queries, references) bool

    @classmethod
    def within(cls, radius: float, queries: Photos, reference: Photos) -> "Pairs":
        apart = cdist(queries.positions, reference.positions)
        other = queries.digests[:, None] != reference.digests
        near, far = (apart <= radius) & other, (apart > radius) & other
        return cls(torch.from_numpy(near), torch.from_numpy(far))

    def swapped(self) -> "Pairs":
        return Pairs(self.near.T, self.far.T)

    def usable(self) -> Tensor:
        """Which queries have both a positive and a negative."""
        return self.near.any(dim=1) & self.far.any(dim=1)


def distances(queries: Tensor, reference: Tensor) -> Tensor:
    """Between unit vectors. The floor keeps the gradient finite where two are equal."""
    return (2 - 2 * queries @ reference.T).clamp(min=1e-6).sqrt()


def closest(apart: Tensor, allowed: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's least distances among those allowed, or infinity, and their columns."""
    least = apart.masked_fill(~allowed, torch.inf).topk(min(count, apart.shape[1]), largest=False)
    return least.values, least.indices


def triplet_loss(apart: Tensor, pairs: Pairs) -> Tensor:
    """Each image of either stream is an anchor, against the images of the other."""
    return torch.cat([_hinges(apart, pairs), _hinges(apart.T, pairs.swapped())]).mean()


def _hinges(apart: Tensor, pairs: Pairs) -> Tensor:
    """Images taken near an anchor may face away from it, so only the most alike is its positive."""
    positive, _ = closest(apart, pairs.near, 1)
    negatives, _ = closest(apart, pairs.far, NEGATIVES)
    gaps = positive - negatives
    return (gaps[gaps.isfinite()] + MARGIN).relu()
