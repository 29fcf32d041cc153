"""Caches the encoder's features, so that each view of an image is encoded only once."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from mr_slam_descriptors.learning.place.crops import fixed_views, random_view
from mr_slam_descriptors.learning.place.network import Encoder
from mr_slam_descriptors.learning.place.options import Training
from mr_slam_descriptors.learning.place.photos import Photos

# A frozen encoder costs a hundred times what the head does, so an image gets this many random
# views and no more.
_VIEWS = 8
_CHUNK = 64  # images whose views are in memory at once


class FeatureCache:
    """The features of the views that have been asked for. They hold until the encoder changes."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._known: dict[Hashable, Tensor] = {}

    def fixed(self, photos: Photos, crops: str) -> Tensor:
        """Return the features (N, crops, BANDS, width) of each image's fixed crops."""
        keys = [(digest, crops) for digest in photos.digests]
        return self._look_up(keys, lambda row: fixed_views(photos.pixels[row], crops))

    def random(self, photos: Photos, training: Training, rng: np.random.Generator) -> Tensor:
        """Return the features (N, BANDS, width) of one random view of each image.

        The view is one of the few that the training's seed gives to that image.
        """
        views = rng.integers(_VIEWS, size=len(photos))
        seeds = [(training.seed, *pair) for pair in zip(photos.digests, views, strict=True)]

        def view(row: int) -> list[np.ndarray]:
            own_rng = np.random.default_rng(seeds[row])
            return [random_view(photos.pixels[row], training.augmentation, own_rng)]

        return self._look_up([(*seed, training.augmentation) for seed in seeds], view)[:, 0]

    @torch.no_grad()
    def _look_up(
        self, keys: Sequence[Hashable], views: Callable[[int], list[np.ndarray]]
    ) -> Tensor:
        """Return the features of each key. For a key that is new, `views(row)` is encoded first."""
        row_by_new_key = {key: row for row, key in enumerate(keys) if key not in self._known}
        new = list(row_by_new_key.values())
        for start in range(0, len(new), _CHUNK):
            rows = new[start : start + _CHUNK]
            features = self._encoder.encode([view for row in rows for view in views(row)])
            for row, own_features in zip(rows, features.chunk(len(rows)), strict=True):
                self._known[keys[row]] = own_features
        return torch.stack([self._known[key] for key in keys])
