"""Computes the probability that an observation shows each class of the reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from mr_slam_descriptors.learning.place.features import FeatureCache
from mr_slam_descriptors.learning.place.network import PlaceModel, Stream, fingerprint
from mr_slam_descriptors.learning.place.options import Cropping
from mr_slam_descriptors.learning.place.photos import Photos

# A class's weight is its inverse distance to this power. With a much lower power, a crop that
# matches one class clearly would count no more than an ambiguous crop.
_POWER = 5


@dataclass(frozen=True)
class EnsembleMember:
    """One model of an ensemble, with the cache of its encoder's features."""

    model: PlaceModel
    features: FeatureCache

    @torch.no_grad()
    def embed(self, photos: Photos, crops: str, stream: Stream) -> Tensor:
        """Return the embeddings (N, crops, D) of each image's fixed crops."""
        features = self.features.fixed(photos, crops)
        return torch.stack([self.model.head(each, stream) for each in features])


def ensemble(models: Sequence[PlaceModel]) -> list[EnsembleMember]:
    """Make an ensemble, in which models that have the same encoder share one feature cache."""
    caches: dict[str, FeatureCache] = {}
    members = []
    for model in models:
        features = caches.setdefault(fingerprint(model.encoder), FeatureCache(model.encoder))
        members.append(EnsembleMember(model, features))
    return members


def dictionary(member: EnsembleMember, reference: Photos, crops: str) -> Tensor:
    """Return one unit embedding for each class, in the order of the sorted labels."""
    embeddings = member.embed(reference, crops, Stream.REFERENCE).mean(dim=1)
    return normalize(group_means(embeddings, reference.labels))


def probabilities(
    members: Sequence[EnsembleMember], reference: Photos, queries: Photos, cropping: Cropping
) -> np.ndarray:
    """Return each class's probability for each observation, averaged over crops and models.

    The result is (observations, classes), each in the order of their sorted names.
    """
    total = torch.zeros(len(queries), len(np.unique(reference.labels)))
    for member in members:
        entries = dictionary(member, reference, cropping.reference)
        for crop in member.embed(queries, cropping.query, Stream.QUERY).unbind(dim=1):
            total += inverse_distance_weights(1 - crop @ entries.T)
    return normalize(group_means(total, queries.observations), p=1).numpy()


def inverse_distance_weights(cosine_distances: Tensor) -> Tensor:
    """Turn each row of distances into weights that sum to 1, with the most for the nearest."""
    return (-_POWER * cosine_distances.clamp(min=1e-6).log()).softmax(dim=-1)


def group_means(rows: Tensor, groups: np.ndarray) -> Tensor:
    """Return the mean row of each group, in the order of the sorted groups."""
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = torch.zeros(len(sizes), rows.shape[1]).index_add(0, torch.from_numpy(group_of_row), rows)
    return sums / torch.from_numpy(sizes)[:, None]
