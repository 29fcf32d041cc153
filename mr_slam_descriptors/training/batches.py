"""Random batches of pairs, each patch under a light and a sensor of its own."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mr_slam_descriptors.training.student import PATCH_PX

BATCH_PAIRS = 256

LOG_GAMMA = 0.25
GAIN = (0.2, 1.4)
MAX_NOISE_LEVELS = 3.0


def draw_batch(pairs: NDArray[np.uint8], rng: np.random.Generator) -> Tensor:
    """Patches (2 * BATCH_PAIRS, 1, 32, 32): the first views, then the second in the same order."""
    chosen = pairs[rng.choice(len(pairs), BATCH_PAIRS, replace=False)]
    # A mirrored pair is as good as a new point, and is still upright.
    for axis in (2, 3):
        mirrored = rng.random(BATCH_PAIRS) < 0.5
        chosen[mirrored] = np.flip(chosen[mirrored], axis)
    patches = chosen.swapaxes(0, 1).reshape(-1, 1, PATCH_PX, PATCH_PX)
    return torch.from_numpy(_expose(patches, rng))


def _expose(patches: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.float32]:
    each = (len(patches), 1, 1, 1)
    gamma = rng.lognormal(0, LOG_GAMMA, each).astype(np.float32)
    gain = rng.uniform(*GAIN, each).astype(np.float32)
    noise_levels = rng.uniform(0, MAX_NOISE_LEVELS, each).astype(np.float32)
    # Uniform noise of unit variance: several times cheaper to draw than Gaussian.
    noise = (rng.random(patches.shape, np.float32) - 0.5) * 12**0.5
    light = 255 * gain * (patches.astype(np.float32) / 255) ** gamma
    return np.asarray((light + noise_levels * noise).clip(0, 255), np.float32)
