"""Draws random batches of matching patches, with photometric augmentation of each patch."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from mr_slam_descriptors.learning.descriptor.sources.patch_set import PatchSet
from mr_slam_descriptors.robot.descriptors.patches import SIDE

PAIRS = 256  # in a batch: more give each pair harder negatives, and make a step slower

# The augmentation's strength trades robustness to lighting against telling similar patches apart.
# These ranges are drawn from once for both views of a pair.
_GAMMA = (1.0, 2.8)  # robots' cameras are often linear, where photographs are not
_DARKEST, _BRIGHTEST = 15, 160  # mean grey levels
# These standard deviations, of logarithms, are for each view on its own.
_LOG_GAMMA, _LOG_GAIN, _LOG_SHADING = 0.15, 0.4, 0.12
_MAX_BLACK_LEVEL, _MAX_NOISE_LEVELS = 12.0, 2.0  # in grey levels
# Noise is drawn once and reused, as fresh noise would take longer than the rest of a batch.
_NOISE_PATCHES = 16 * PAIRS


class Batches:
    """The batches of one training.

    A batch depends only on the seed and the step, so a resumed training repeats an unbroken one.
    """

    def __init__(self, kinds: Collection[PatchSet], seed: int) -> None:
        self.patches, self._seed = PatchSet.joined(kinds), seed
        self._sizes = np.array([len(kind.views) for kind in kinds])
        # Each kind of data gets a share of the batch by the square root of its size, so that a
        # small real set still counts beside a large synthetic one.
        shares = np.sqrt(self._sizes) / np.sqrt(self._sizes).sum()
        self._counts = np.minimum(np.rint(PAIRS * shares).astype(int), self._sizes)
        noise = np.random.default_rng(seed).standard_normal((_NOISE_PATCHES, SIDE, SIDE), "f4")
        self._noise = torch.from_numpy(noise)

    def draw(self, step: int, device: str) -> tuple[np.ndarray, Tensor]:
        """Draw a pair of views for each of many different points.

        Return their rows (2, pairs) in `patches`, and the augmented patches (2 * pairs, 1, 32, 32).
        """
        rng = np.random.default_rng([self._seed, step])
        starts = np.cumsum(self._sizes) - self._sizes
        points = [
            start + rng.choice(size, count, replace=False)
            for start, size, count in zip(starts, self._sizes, self._counts, strict=True)
        ]
        rows = self.patches.draw_pairs(np.concatenate(points), rng)
        patches = torch.from_numpy(self.patches.patches[rows]).to(device)
        # Mirroring the whole batch keeps it upright, and keeps the teacher's distances valid.
        if rng.random() < 0.5:
            patches = patches.flip(3)
        return rows, self._augment(patches, rng).reshape(-1, 1, SIDE, SIDE)

    def _augment(self, patches: Tensor, rng: np.random.Generator) -> Tensor:
        """Give each patch a random response curve, exposure, shading, black level and noise."""

        def tensor(values: np.ndarray) -> Tensor:
            return torch.as_tensor(values, dtype=torch.float32, device=patches.device)

        per_pair, per_view = (1, patches.shape[1], 1, 1), (*patches.shape[:2], 1, 1)  # shapes
        gamma = rng.uniform(*_GAMMA, per_pair) * rng.lognormal(0, _LOG_GAMMA, per_view)
        pair_level = _DARKEST * (_BRIGHTEST / _DARKEST) ** rng.random(per_pair)
        mean_level = pair_level * rng.lognormal(0, _LOG_GAIN, per_view)
        shading_gradients = rng.normal(0, _LOG_SHADING, (2, *per_view))
        shading_x, shading_y = np.exp(shading_gradients * np.linspace(-1, 1, SIDE))
        light = (patches.float().log1p_() * tensor(gamma)).exp_()  # (1 + level) ** gamma
        light *= tensor(mean_level * shading_x) / light.mean(dim=(2, 3), keepdim=True)
        light *= tensor(shading_y).mT
        light += tensor(rng.uniform(0, _MAX_BLACK_LEVEL, per_view))
        noise = self._noise[rng.integers(_NOISE_PATCHES, size=per_view[:2])].to(patches.device)
        noise_levels = tensor(rng.uniform(0, _MAX_NOISE_LEVELS, per_view))
        return light.addcmul_(noise, noise_levels).clamp_(0, 255)
