"""Trains a model on the images of one owner: all of them, or one client's."""

import math

import numpy as np
import torch
from torch import Tensor

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.crops import random_view
from mr_slam_descriptors.learning.place.features import Features
from mr_slam_descriptors.learning.place.network import PlaceModel, Stream
from mr_slam_descriptors.learning.place.options import Training
from mr_slam_descriptors.learning.place.photos import Domains, Photos
from mr_slam_descriptors.learning.place.triplets import Pairs, closest, distances, triplet_loss

PLACES = 8  # in a batch

# Adam's rates. Pretrained layers learn slowly, to keep what they know of other places.
_CENTRE_RATE = 2e-3
_SHARE_RATE = 1e-2
_BACKBONE_RATE = 3e-6


class Learner:
    def __init__(
        self, model: PlaceModel, domains: Domains, training: Training, features: Features
    ) -> None:
        """`features` are those of the model's encoder as it is now."""
        self.model, self._training, self._features = model, training, features
        self._reference, self._queries = domains.reference, domains.queries
        self._radius = domains.radius(training.radius)
        self._anchors = self._usable_queries()
        self._places = np.unique(self._queries.labels[self._anchors])
        # Mining searches these. If the encoder learns, each is renewed when a batch has its image.
        self._searched = features.fixed(self._reference, "whole")[:, 0]
        self._rng = np.random.default_rng([training.seed, *self._queries.digests[:1]])
        self._optimiser = torch.optim.Adam(
            [
                {"params": [model.head.centres], "lr": _CENTRE_RATE},
                {"params": [model.head.shares], "lr": _SHARE_RATE},
                {"params": model.encoder.parameters(), "lr": _BACKBONE_RATE},
            ]
        )

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self._places) / PLACES)

    def step(self) -> float:
        """Learn from one batch, and return its loss."""
        query_rows, reference_rows = self._balanced_batch()
        queries = self._queries.subset(query_rows)
        query_embeddings = self.model.head(self._encode(queries), Stream.QUERY)
        first = slice(None, None, self._training.per_class)
        mined = self._mine(queries.subset(first), query_embeddings[first])
        reference_rows = np.concatenate([reference_rows, np.setdiff1d(mined, reference_rows)])
        reference = self._reference.subset(reference_rows)
        features = self._encode(reference)
        apart = distances(query_embeddings, self.model.head(features, Stream.REFERENCE))
        loss = triplet_loss(apart, Pairs.within(self._radius, queries, reference))
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        if self.model.whole:
            self._searched[reference_rows] = features.detach()
        return loss.item()

    def _usable_queries(self) -> np.ndarray:
        blocks = [slice(start, start + 500) for start in range(0, len(self._queries), 500)]
        usable = [self._pairs(self._queries.subset(block)).usable() for block in blocks]
        if not any(block.any() for block in usable):
            raise InputError(
                f"none of {len(self._queries)} queries has both another image of its place and one "
                f"of a different place among {len(self._reference)} reference images, with a "
                f"radius of {self._radius:g}; check that they cover the same places, and --radius"
            )
        return np.flatnonzero(torch.cat(usable))

    def _balanced_batch(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows of the queries and of the reference: as many of each for every place drawn."""
        queries, reference = [], []
        for place in self._rng.permutation(self._places)[:PLACES]:
            rows = self._draw(self._anchors[self._queries.labels[self._anchors] == place])
            near = self._pairs(self._queries.subset(rows[:1])).near[0]
            queries.append(rows)
            reference.append(self._draw(np.flatnonzero(near)))
        return np.concatenate(queries), np.concatenate(reference)

    def _draw(self, rows: np.ndarray) -> np.ndarray:
        """A place with too few images gives several views of one."""
        return np.resize(self._rng.permutation(rows), self._training.per_class)

    @torch.no_grad()
    def _mine(self, queries: Photos, embeddings: Tensor) -> np.ndarray:
        """The rows of each query's closest positive and hardest negative, in all the reference."""
        apart = distances(embeddings, self.model.head(self._searched, Stream.REFERENCE))
        pairs = self._pairs(queries)
        return torch.cat([closest(apart, each, 1)[1] for each in (pairs.near, pairs.far)]).numpy()

    def _pairs(self, queries: Photos) -> Pairs:
        return Pairs.within(self._radius, queries, self._reference)

    def _encode(self, photos: Photos) -> Tensor:
        if not self.model.whole:
            return self._features.random(photos, self._training, self._rng)
        augmentation = self._training.augmentation
        views = [random_view(image, augmentation, self._rng) for image in photos.pixels]
        return self.model.encoder.encode(views)
