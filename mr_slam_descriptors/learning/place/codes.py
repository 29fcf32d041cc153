"""The 480 bits that stand for an embedding on the link."""

import numpy as np
import torch
from torch import Tensor, nn

from mr_slam_descriptors.learning.place.network import Stream
from mr_slam_descriptors.learning.place.photos import Photos
from mr_slam_descriptors.learning.place.retrieval import RobotRecord, group_means
from mr_slam_descriptors.protocol.records import PLACE_BITS

# So few bits cannot hold every band. Thirds of the image also move less when a robot pitches.
_THIRDS = 3


class Projection(nn.Module):
    """Random planes, so that the bits that differ measure the angle between two embeddings.

    Planes at right angles to each other measure it with less noise.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        # NumPy promises never to change what this generator draws.
        planes = np.random.RandomState(0).standard_normal((_THIRDS * width, PLACE_BITS))
        left, _, right = np.linalg.svd(planes, full_matrices=False)
        self.planes, self._width = nn.Buffer(torch.from_numpy(left @ right).float()), width

    def forward(self, embeddings: Tensor) -> Tensor:
        """(N, BANDS * width) to (N, PLACE_BITS). A bit is set where its value is positive."""
        thirds = embeddings.unflatten(1, (_THIRDS, -1, self._width)).mean(dim=2)
        return thirds.flatten(1) @ self.planes


def agreements(member: RobotRecord, reference: Photos, queries: Photos) -> np.ndarray:
    """(observations, classes), both sorted: the mean number of equal bits, as robots set them."""
    asked = member.embed(queries, "whole", Stream.QUERY)[:, 0]
    known = member.embed(reference, "whole", Stream.REFERENCE)[:, 0]
    project = Projection(member.model.encoder.width)
    asked, known = (torch.where(project(each) > 0, 1.0, -1.0) for each in (asked, known))
    products = group_means(asked, queries.observations) @ group_means(known, reference.labels).T
    return (PLACE_BITS + products.numpy()) / 2
