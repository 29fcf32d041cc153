"""Image to embedding: one encoder, and a head with a side for each stream."""

import hashlib
from collections.abc import Sequence
from enum import IntEnum
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, normalize

# A step sideways or a mirror leaves each thing in its band. A step forwards moves it to another.
BANDS = 12

_LUMA = (0.299, 0.587, 0.114)
_BATCH = 8  # images whose activations still fit a core's cache
# It is twice as fast where the processor has it, and far slower elsewhere.
_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Stream(IntEnum):
    REFERENCE = 0
    QUERY = 1


class Encoder(nn.Module):
    """A pretrained backbone, pooled over horizontal bands of each of its output stages."""

    def __init__(self, backbone: Any, colour: bool) -> None:
        super().__init__()
        self.backbone, self.colour = backbone, colour
        self.width: int = sum(backbone.channels)

    def forward(self, images: Tensor) -> Tensor:
        """(N, 3, H, W) RGB from 0 to 255, to features (N, BANDS, width)."""
        stages = self.backbone(self._exposed(images)).feature_maps
        bands = [adaptive_avg_pool2d(stage.float(), (BANDS, 1))[..., 0] for stage in stages]
        return torch.cat([normalize(each, dim=1) for each in bands], dim=1).transpose(1, 2)

    def encode(self, views: Sequence[np.ndarray]) -> Tensor:
        """The features of (H, W, 3) uint8 images."""
        images = torch.from_numpy(np.stack(views)).permute(0, 3, 1, 2).float().contiguous()
        with torch.autocast("cpu", torch.bfloat16, enabled=_BFLOAT16):
            return torch.cat([self(batch) for batch in images.split(_BATCH)])

    def _exposed(self, images: Tensor) -> Tensor:
        """With its shadows lifted, and the same mean and contrast however it was exposed."""
        if not self.colour:
            grey = (images * torch.tensor(_LUMA)[:, None, None]).sum(dim=1, keepdim=True)
            images = grey.expand_as(images)
        lifted = images.sqrt()
        centred = lifted - lifted.mean(dim=(1, 2, 3), keepdim=True)
        return centred / (centred.square().mean(dim=(1, 2, 3), keepdim=True) + 1e-3).sqrt()


class Head(nn.Module):
    """Takes away what a stream's images have in common, and a share of what an image's bands do.

    It starts as the identity. It is small because a matrix here learns the training places by
    heart, and does worse on others.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.centres = nn.Parameter(torch.zeros(len(Stream), BANDS, width))
        self.shares = nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor, stream: Stream) -> Tensor:
        """(..., BANDS, width) to embeddings (..., BANDS * width) of unit length."""
        centred = features - self.centres[int(stream)]
        layout = centred - self.shares * centred.mean(dim=-2, keepdim=True)
        return normalize(layout, dim=-1).flatten(-2) / BANDS**0.5


class PlaceModel(nn.Module):
    def __init__(self, encoder: Encoder, whole: bool = False) -> None:
        """`whole` lets the backbone learn too."""
        super().__init__()
        self.encoder, self.head, self.whole = encoder, Head(encoder.width), whole
        self.encoder.requires_grad_(whole)
        # Batch statistics and dropout stay as pretrained: a batch here is a handful of places.
        self.eval()

    def weights(self) -> list[np.ndarray]:
        """A copy of all that training changes."""
        return [each.detach().numpy().copy() for each in self._learning()]

    def set_weights(self, weights: Sequence[np.ndarray]) -> None:
        for parameter, values in zip(self._learning(), weights, strict=True):
            parameter.detach().copy_(torch.tensor(values))

    def _learning(self) -> list[nn.Parameter]:
        return [each for each in self.parameters() if each.requires_grad]


def fingerprint(module: PlaceModel | Encoder) -> str:
    """8 hex digits, equal for modules that compute the same."""
    encoder = module.encoder if isinstance(module, PlaceModel) else module
    digest = hashlib.sha256(bytes([encoder.colour]))
    for tensor in chain(module.parameters(), module.buffers()):
        digest.update(tensor.detach().numpy().tobytes())
    return digest.hexdigest()[:8]
