"""The network from image to embedding: a shared encoder, and a head that knows the two streams."""

import hashlib
from collections.abc import Sequence
from enum import IntEnum
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, normalize

from mr_slam_descriptors.learning.precision import has_bfloat16

# Features are pooled over this many horizontal bands. A step sideways or a mirror leaves each thing
# in its band, while a step forwards moves it to another. Three bands confused neighbouring frames.
BANDS = 12

_LUMA = (0.299, 0.587, 0.114)
_BATCH = 8  # images whose activations still fit a core's cache


class Stream(IntEnum):
    """The domain that an image comes from, such as day for the reference and night for queries."""

    REFERENCE = 0
    QUERY = 1


class Encoder(nn.Module):
    """A pretrained backbone, pooled over horizontal bands of each of its output stages."""

    def __init__(self, backbone: Any, colour: bool) -> None:
        super().__init__()
        self.backbone, self.colour = backbone, colour
        self.width: int = sum(backbone.channels)

    def forward(self, images: Tensor) -> Tensor:
        """Map RGB images (N, 3, H, W), from 0 to 255, to features (N, BANDS, width)."""
        stages = self.backbone(self._normalise_exposure(images)).feature_maps
        bands = [adaptive_avg_pool2d(stage.float(), (BANDS, 1))[..., 0] for stage in stages]
        return torch.cat([normalize(each, dim=1) for each in bands], dim=1).transpose(1, 2)

    def encode(self, views: Sequence[np.ndarray]) -> Tensor:
        """Return the features of uint8 images (H, W, 3), which are encoded a few at a time."""
        images = torch.from_numpy(np.stack(views)).permute(0, 3, 1, 2).float().contiguous()
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16("cpu")):
            return torch.cat([self(batch) for batch in images.split(_BATCH)])

    def _normalise_exposure(self, images: Tensor) -> Tensor:
        """Lift each image's shadows, and give it zero mean and unit variance."""
        if not self.colour:
            grey = (images * torch.tensor(_LUMA)[:, None, None]).sum(dim=1, keepdim=True)
            images = grey.expand_as(images)
        lifted = images.sqrt()
        centred = lifted - lifted.mean(dim=(1, 2, 3), keepdim=True)
        return centred / (centred.square().mean(dim=(1, 2, 3), keepdim=True) + 1e-3).sqrt()


class Head(nn.Module):
    """Subtracts a learnt centre for each stream, and a learnt share of the image's mean band.

    It starts as the identity. It is small because a full matrix here overfits the training
    places, and does worse on others.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.centres = nn.Parameter(torch.zeros(len(Stream), BANDS, width))
        self.shares = nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor, stream: Stream) -> Tensor:
        """Map features (..., BANDS, width) to embeddings (..., BANDS * width) of unit length."""
        centred = features - self.centres[int(stream)]
        layout = centred - self.shares * centred.mean(dim=-2, keepdim=True)
        return normalize(layout, dim=-1).flatten(-2) / BANDS**0.5


class PlaceModel(nn.Module):
    """An encoder with its head."""

    def __init__(self, encoder: Encoder, whole: bool = False) -> None:
        """Put a new head on an encoder. The backbone stays frozen unless `whole` is set."""
        super().__init__()
        self.encoder, self.head, self.whole = encoder, Head(encoder.width), whole
        self.encoder.requires_grad_(whole)
        # Batch statistics and dropout stay as pretrained: a batch here is a handful of places.
        self.eval()

    def weights(self) -> list[np.ndarray]:
        """Return a copy of the trainable parameters."""
        return [each.detach().numpy().copy() for each in self._trainable()]

    def set_weights(self, weights: Sequence[np.ndarray]) -> None:
        for parameter, values in zip(self._trainable(), weights, strict=True):
            parameter.detach().copy_(torch.tensor(values))

    def _trainable(self) -> list[nn.Parameter]:
        return [each for each in self.parameters() if each.requires_grad]


def fingerprint(module: PlaceModel | Encoder) -> str:
    """Return 8 hex digits that are equal for modules which compute the same."""
    encoder = module.encoder if isinstance(module, PlaceModel) else module
    digest = hashlib.sha256(bytes([encoder.colour]))
    for tensor in chain(module.parameters(), module.buffers()):
        digest.update(tensor.detach().numpy().tobytes())
    return digest.hexdigest()[:8]
