"""Trains a place model on one set of images: the whole data set, or one client's part of it."""

import math

import numpy as np
import torch
from torch import Tensor

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.distances import unit_distances
from mr_slam_descriptors.learning.place.crops import random_view
from mr_slam_descriptors.learning.place.features import FeatureCache
from mr_slam_descriptors.learning.place.network import PlaceModel, Stream
from mr_slam_descriptors.learning.place.options import Training
from mr_slam_descriptors.learning.place.photos import Domains, Photos
from mr_slam_descriptors.learning.place.triplets import Pairs, closest, triplet_loss

PLACES = 8  # in a batch: more give each anchor more negatives, and make a step slower
_BLOCK = 500  # queries that are compared with the whole reference at once, which bounds the memory

# Adam's learning rates. Pretrained layers learn slowly, to keep what they know of other places.
_CENTRE_RATE = 2e-3
_SHARE_RATE = 1e-2
_BACKBONE_RATE = 3e-6


class Learner:
    """Trains a model by the triplet loss, with hard negatives mined from the whole reference."""

    def __init__(
        self, model: PlaceModel, domains: Domains, training: Training, features: FeatureCache
    ) -> None:
        """Prepare to train `model`. `features` must be a cache of its encoder as that is now."""
        self.model, self._training, self._features = model, training, features
        self._reference, self._queries = domains.reference, domains.queries
        self._radius = domains.radius(training.radius)
        self._anchors = self._usable_queries()
        self._places = np.unique(self._queries.labels[self._anchors])
        # If the encoder is trained too, an image's entry here is renewed whenever a batch has it.
        self._mining_features = features.fixed(self._reference, "whole")[:, 0]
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
        first = slice(None, None, self._training.per_class)  # the first image of each place
        mined = self._mine(queries.subset(first), query_embeddings[first])
        reference_rows = np.concatenate([reference_rows, np.setdiff1d(mined, reference_rows)])
        reference = self._reference.subset(reference_rows)
        features = self._encode(reference)
        distances = unit_distances(query_embeddings, self.model.head(features, Stream.REFERENCE))
        loss = triplet_loss(distances, Pairs.within(self._radius, queries, reference))
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        if self.model.whole:
            self._mining_features[reference_rows] = features.detach()
        return loss.item()

    def _usable_queries(self) -> np.ndarray:
        """Return the rows of the queries that have both a positive and a negative."""
        blocks = [slice(start, start + _BLOCK) for start in range(0, len(self._queries), _BLOCK)]
        usable = [self._pairs(self._queries.subset(block)).usable() for block in blocks]
        if not any(block.any() for block in usable):
            raise InputError(
                f"none of {len(self._queries)} queries has both another image of its place and one "
                f"of a different place among {len(self._reference)} reference images, with a "
                f"radius of {self._radius:g}; check that they cover the same places, and --radius"
            )
        return np.flatnonzero(torch.cat(usable))

    def _balanced_batch(self) -> tuple[np.ndarray, np.ndarray]:
        """Draw some places, and return equally many query rows and reference rows for each."""
        queries, reference = [], []
        for place in self._rng.permutation(self._places)[:PLACES]:
            rows = self._draw(self._anchors[self._queries.labels[self._anchors] == place])
            positives = self._pairs(self._queries.subset(rows[:1])).positive[0]
            queries.append(rows)
            reference.append(self._draw(np.flatnonzero(positives)))
        return np.concatenate(queries), np.concatenate(reference)

    def _draw(self, rows: np.ndarray) -> np.ndarray:
        """Draw a place's share of the batch from its rows, repeating them if it has too few."""
        return np.resize(self._rng.permutation(rows), self._training.per_class)

    @torch.no_grad()
    def _mine(self, queries: Photos, embeddings: Tensor) -> np.ndarray:
        """Return the reference rows of each query's closest positive and hardest negative."""
        distances = unit_distances(
            embeddings, self.model.head(self._mining_features, Stream.REFERENCE)
        )
        pairs = self._pairs(queries)
        _, positives = closest(distances, pairs.positive, 1)
        _, negatives = closest(distances, pairs.negative, 1)
        return torch.cat([positives, negatives]).numpy()

    def _pairs(self, queries: Photos) -> Pairs:
        return Pairs.within(self._radius, queries, self._reference)

    def _encode(self, photos: Photos) -> Tensor:
        """Return the features of a random view of each image, from the cache if that holds."""
        if not self.model.whole:
            return self._features.random(photos, self._training, self._rng)
        augmentation = self._training.augmentation
        views = [random_view(image, augmentation, self._rng) for image in photos.pixels]
        return self.model.encoder.encode(views)
