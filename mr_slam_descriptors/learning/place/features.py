"""The encoder's features of images, each computed once. They hold until the encoder changes."""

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


class Features:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._known: dict[Hashable, Tensor] = {}

    def fixed(self, photos: Photos, crops: str) -> Tensor:
        """(N, crops, BANDS, width)."""
        keys = [(digest, crops) for digest in photos.digests]
        return self._recall(keys, lambda row: fixed_views(photos.pixels[row], crops))

    def random(self, photos: Photos, training: Training, rng: np.random.Generator) -> Tensor:
        """(N, BANDS, width), each of a view drawn from those that the seed gives its image."""
        views = rng.integers(_VIEWS, size=len(photos))
        seeds = [(training.seed, *pair) for pair in zip(photos.digests, views, strict=True)]

        def view(row: int) -> list[np.ndarray]:
            own_rng = np.random.default_rng(seeds[row])
            return [random_view(photos.pixels[row], training.augmentation, own_rng)]

        return self._recall([(*seed, training.augmentation) for seed in seeds], view)[:, 0]

    @torch.no_grad()
    def _recall(self, keys: Sequence[Hashable], views: Callable[[int], list[np.ndarray]]) -> Tensor:
        new = list({key: row for row, key in enumerate(keys) if key not in self._known}.values())
        for start in range(0, len(new), _CHUNK):
            rows = new[start : start + _CHUNK]
            features = self._encoder.encode([view for row in rows for view in views(row)])
            self._known |= zip([keys[row] for row in rows], features.chunk(len(rows)), strict=True)
        return torch.stack([self._known[key] for key in keys])
