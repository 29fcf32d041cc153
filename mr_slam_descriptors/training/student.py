"""The network that robots run: a 32x32 patch in, 64 values out, whose signs are the bits."""

import torch
from torch import Tensor, nn

from mr_slam_descriptors.protocol.records import DESCRIPTOR_BITS

PATCH_PX = 32

# Added to a patch's variance, in grey levels squared, so that a flat patch divides safely.
VARIANCE_FLOOR = 1.0


class Student(nn.Module):
    """Maps grey levels (N, 1, 32, 32) from 0 to 255 to (N, 64)."""

    def __init__(self) -> None:
        super().__init__()
        # Time goes with the area of a feature map more than with parameters, so stride early.
        self.features = nn.Sequential(
            _convolution(1, 16, kernel=4, stride=2),
            _convolution(16, 32, kernel=3, stride=2),
            _convolution(32, 32, kernel=3, stride=1),
            _convolution(32, 64, kernel=3, stride=2),
        )
        # Centring each output sets its bit in about half of all patches.
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(64 * 4 * 4, DESCRIPTOR_BITS, bias=False),
            nn.BatchNorm1d(DESCRIPTOR_BITS, affine=False),
        )

    def forward(self, patches: Tensor) -> Tensor:
        values: Tensor = self.head(self.features(_standardise(patches)))
        return values


def _standardise(patches: Tensor) -> Tensor:
    centred = patches - patches.mean(dim=(2, 3), keepdim=True)
    variance = (centred * centred).mean(dim=(2, 3), keepdim=True)
    return centred / torch.sqrt(variance + VARIANCE_FLOOR)


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
