"""Random batches of pairs, each patch under a light and a sensor of its own."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from mr_slam_descriptors.learning.descriptor.sources.patch_set import PatchSet
from mr_slam_descriptors.robot.descriptors.patches import SIDE

PAIRS = 256

# Shared by both views of a pair.
_GAMMA = (1.0, 2.8)  # robots' cameras are often linear, where photographs are not
_DARKEST, _BRIGHTEST = 15, 160  # mean grey levels
# Deviations for one view.
_LOG_GAMMA, _LOG_GAIN, _LOG_SHADING = 0.15, 0.4, 0.12
_MAX_BLACK_LEVEL, _MAX_NOISE_LEVELS = 12.0, 2.0
_NOISE_PATCHES = 16 * PAIRS  # drawn once, as drawing them would take longer than all the rest


class Batches:
    """A batch depends on the seed and its step alone, so a resumed run repeats an unbroken one."""

    def __init__(self, kinds: Collection[PatchSet], seed: int) -> None:
        self.patches, self._seed = PatchSet.joined(kinds), seed
        self._sizes = np.array([len(kind.views) for kind in kinds])
        # By the root of its size, so that a little real data is heard beside much that is made.
        shares = np.sqrt(self._sizes) / np.sqrt(self._sizes).sum()
        self._counts = np.minimum(np.rint(PAIRS * shares).astype(int), self._sizes)
        noise = np.random.default_rng(seed).standard_normal((_NOISE_PATCHES, SIDE, SIDE), "f4")
        self._noise = torch.from_numpy(noise)

    def draw(self, step: int, device: str) -> tuple[np.ndarray, Tensor]:
        """Rows (2, pairs) of `patches`, no point twice, and what a camera makes of them."""
        rng = np.random.default_rng([self._seed, step])
        starts = np.cumsum(self._sizes) - self._sizes
        points = [
            start + rng.choice(size, count, replace=False)
            for start, size, count in zip(starts, self._sizes, self._counts, strict=True)
        ]
        rows = self.patches.draw_pairs(np.concatenate(points), rng)
        patches = torch.from_numpy(self.patches.patches[rows]).to(device)
        # A mirrored batch is still upright, and its patches are as alike as a teacher found them.
        patches = patches.flip(3) if rng.random() < 0.5 else patches
        return rows, self._expose(patches, rng).reshape(-1, 1, SIDE, SIDE)

    def _expose(self, patches: Tensor, rng: np.random.Generator) -> Tensor:
        def tensor(values: np.ndarray) -> Tensor:
            return torch.as_tensor(values, dtype=torch.float32, device=patches.device)

        pair, view = (1, patches.shape[1], 1, 1), (*patches.shape[:2], 1, 1)
        gamma = rng.uniform(*_GAMMA, pair) * rng.lognormal(0, _LOG_GAMMA, view)
        level = (
            _DARKEST
            * (_BRIGHTEST / _DARKEST) ** rng.random(pair)
            * rng.lognormal(0, _LOG_GAIN, view)
        )
        across, down = np.exp(rng.normal(0, _LOG_SHADING, (2, *view)) * np.linspace(-1, 1, SIDE))
        light = (patches.float().log1p_() * tensor(gamma)).exp_()
        light *= tensor(level * across) / light.mean(dim=(2, 3), keepdim=True)
        light *= tensor(down).mT
        light += tensor(rng.uniform(0, _MAX_BLACK_LEVEL, view))
        noise = self._noise[rng.integers(_NOISE_PATCHES, size=view[:2])].to(patches.device)
        return light.addcmul_(noise, tensor(rng.uniform(0, _MAX_NOISE_LEVELS, view))).clamp_(0, 255)
