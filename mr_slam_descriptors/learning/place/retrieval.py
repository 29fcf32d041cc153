"""How likely each class of the reference is to be what an observation shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from mr_slam_descriptors.learning.place.features import Features
from mr_slam_descriptors.learning.place.network import PlaceModel, Stream, fingerprint
from mr_slam_descriptors.learning.place.options import Cropping
from mr_slam_descriptors.learning.place.photos import Photos

# Of the inverse distance. With much less, a sure crop would count no more than a vague one.
_POWER = 5


@dataclass(frozen=True)
class RobotRecord:
    """One model of an ensemble."""

    model: PlaceModel
    features: Features

    @torch.no_grad()
    def embed(self, photos: Photos, crops: str, stream: Stream) -> Tensor:
        """(N, crops, D)."""
        features = self.features.fixed(photos, crops)
        return torch.stack([self.model.head(each, stream) for each in features])


def ensemble(models: Sequence[PlaceModel]) -> list[RobotRecord]:
    """Models that were trained on one frozen backbone share its work."""
    shared: dict[str, Features] = {}
    return [
        RobotRecord(model, shared.setdefault(fingerprint(model.encoder), Features(model.encoder)))
        for model in models
    ]


def dictionary(member: RobotRecord, reference: Photos, crops: str) -> Tensor:
    """One unit embedding for each class, in the order of their sorted labels."""
    embeddings = member.embed(reference, crops, Stream.REFERENCE).mean(dim=1)
    return normalize(group_means(embeddings, reference.labels))


def probabilities(
    members: Sequence[RobotRecord], reference: Photos, queries: Photos, cropping: Cropping
) -> np.ndarray:
    """(observations, classes), both sorted: the mean over crops, images and models."""
    total = torch.zeros(len(queries), len(np.unique(reference.labels)))
    for member in members:
        entries = dictionary(member, reference, cropping.reference)
        for crop in member.embed(queries, cropping.query, Stream.QUERY).unbind(dim=1):
            total += inverse_distance_weights(1 - crop @ entries.T)
    return normalize(group_means(total, queries.observations), p=1).numpy()


def inverse_distance_weights(cosine_distances: Tensor) -> Tensor:
    """Each row sums to 1."""
    return (-_POWER * cosine_distances.clamp(min=1e-6).log()).softmax(dim=-1)


def group_means(rows: Tensor, groups: np.ndarray) -> Tensor:
    """The mean row of each group, in sorted order."""
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = torch.zeros(len(sizes), rows.shape[1]).index_add(0, torch.from_numpy(group_of_row), rows)
    return sums / torch.from_numpy(sizes)[:, None]
