"""The triplet loss between the two streams, with its mining of positives and negatives."""

from dataclasses import dataclass

import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from mr_slam_descriptors.learning.place.photos import Photos

# A larger margin, in distance between unit vectors, keeps training on triplets that already rank
# correctly. More negatives per anchor steady the gradient, but dilute the hardest one.
MARGIN = 0.1
NEGATIVES = 5


@dataclass(frozen=True)
class Pairs:
    """Which reference images show each query's place, and which show another.

    An image that is paired with itself is in neither mask.
    """

    positive: Tensor  # (queries, references) bool
    negative: Tensor  # (queries, references) bool

    @classmethod
    def within(cls, radius: float, queries: Photos, reference: Photos) -> "Pairs":
        """Make positives of the pairs that lie within `radius`, and negatives of the rest."""
        distances = cdist(queries.positions, reference.positions)
        other = queries.digests[:, None] != reference.digests
        near, far = (distances <= radius) & other, (distances > radius) & other
        return cls(torch.from_numpy(near), torch.from_numpy(far))

    def swapped(self) -> "Pairs":
        return Pairs(self.positive.T, self.negative.T)

    def usable(self) -> Tensor:
        """Return the mask of the queries that have both a positive and a negative."""
        return self.positive.any(dim=1) & self.negative.any(dim=1)


def closest(distances: Tensor, allowed: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return each row's `count` smallest allowed distances, and their columns.

    A row with too few allowed entries is filled with infinity.
    """
    masked = distances.masked_fill(~allowed, torch.inf)
    least = masked.topk(min(count, distances.shape[1]), largest=False)
    return least.values, least.indices


def triplet_loss(distances: Tensor, pairs: Pairs) -> Tensor:
    """Return the mean triplet loss, with each image as an anchor against the other stream."""
    return torch.cat([_hinges(distances, pairs), _hinges(distances.T, pairs.swapped())]).mean()


def _hinges(distances: Tensor, pairs: Pairs) -> Tensor:
    """Return the hinge losses of each row's closest positive against its hardest negatives.

    Images that were taken near an anchor may face away from it, so only the most similar of them is
    used as its positive.
    """
    positive, _ = closest(distances, pairs.positive, 1)
    negatives, _ = closest(distances, pairs.negative, NEGATIVES)
    gaps = positive - negatives
    return (gaps[gaps.isfinite()] + MARGIN).relu()
