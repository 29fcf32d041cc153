"""Place codes: the 480 bits that a robot sends in place of an image's embedding."""

import numpy as np
import torch
from torch import Tensor, nn

from mr_slam_descriptors.learning.place.network import Stream
from mr_slam_descriptors.learning.place.photos import Photos
from mr_slam_descriptors.learning.place.retrieval import EnsembleMember, group_means
from mr_slam_descriptors.protocol.records import PLACE_BITS

# The bands are averaged into thirds of the image, because so few bits cannot hold every band.
# Thirds also change less when a robot pitches.
_THIRDS = 3


class Projection(nn.Module):
    """Projects embeddings onto random hyperplanes, as in locality-sensitive hashing.

    The Hamming distance between two codes then measures the angle between their embeddings. The
    hyperplanes are orthogonal, which measures it with less noise.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        # NumPy promises never to change what this generator draws.
        planes = np.random.RandomState(0).standard_normal((_THIRDS * width, PLACE_BITS))
        left, _, right = np.linalg.svd(planes, full_matrices=False)
        self.planes, self._width = nn.Buffer(torch.from_numpy(left @ right).float()), width

    def forward(self, embeddings: Tensor) -> Tensor:
        """Map (N, BANDS * width) to (N, PLACE_BITS). A bit is set where its value is positive."""
        thirds = embeddings.unflatten(1, (_THIRDS, -1, self._width)).mean(dim=2)
        return thirds.flatten(1) @ self.planes


def code_similarities(member: EnsembleMember, reference: Photos, queries: Photos) -> np.ndarray:
    """Return the mean number of equal bits between each observation's and each class's codes.

    The result is (observations, classes), each in the order of their sorted names.
    """
    projection = Projection(member.model.encoder.width)

    def signs(photos: Photos, stream: Stream) -> Tensor:
        embeddings = member.embed(photos, "whole", stream)[:, 0]
        return torch.where(projection(embeddings) > 0, 1.0, -1.0)

    observations = group_means(signs(queries, Stream.QUERY), queries.observations)
    classes = group_means(signs(reference, Stream.REFERENCE), reference.labels)
    products = observations @ classes.T  # equal bits minus unequal bits
    return (PLACE_BITS + products.numpy()) / 2
