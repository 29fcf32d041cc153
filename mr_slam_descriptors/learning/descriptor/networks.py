"""The networks. Each maps grey levels (N, 1, 32, 32), 0 to 255, to values whose signs are bits."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from mr_slam_descriptors.learning.descriptor.names import TEACHER_BITS
from mr_slam_descriptors.protocol.records import DESCRIPTOR_BITS
from mr_slam_descriptors.robot.descriptors.patches import SIDE

Block = Callable[[int, int, int], nn.Module]  # takes the inputs, the outputs and the stride

_HARDNET_LAYERS = ((32, 1), (32, 1), (64, 2), (64, 1), (128, 2), (128, 1))  # channels, stride


def student() -> nn.Module:
    """Time goes with the area of a feature map more than with parameters, so it strides early."""
    return _network(_plain, ((16, 2), (32, 2), (32, 1), (64, 2)), DESCRIPTOR_BITS, _wide)


def teacher() -> nn.Module:
    """The student at twice the width. A CPU trains it seven times faster than HardNet's shape."""
    return _network(_plain, ((32, 2), (64, 2), (64, 1), (128, 2)), TEACHER_BITS, _wide)


def hardnet() -> nn.Module:
    """The yardstick for speed (Mishchuk et al.)."""
    return _network(_plain, _HARDNET_LAYERS, TEACHER_BITS, _plain).append(_UnitLength())


def paper_teacher() -> nn.Module:
    """HyNet's shape (Tian et al.)."""
    return _network(_filtered, _HARDNET_LAYERS, TEACHER_BITS, _filtered).append(_UnitLength())


def paper_student() -> nn.Module:
    layers = ((16, 2), (32, 2), (64, 1), (128, 2), (64, 1))
    return _network(_separable, layers, DESCRIPTOR_BITS, _plain).append(_UnitLength())


def _network(
    block: Block, layers: tuple[tuple[int, int], ...], bits: int, first_block: Block
) -> nn.Sequential:
    network, channels, side = nn.Sequential(_Standardise()), 1, SIDE
    for outputs, stride in layers:
        network.append((first_block if channels == 1 else block)(channels, outputs, stride))
        channels, side = outputs, side // stride
    # Centring each output sets its bit in about half of all patches.
    head = nn.Linear(channels * side**2, bits, bias=False), nn.BatchNorm1d(bits, affine=False)
    return network.extend([nn.Flatten(), *head])


def _plain(inputs: int, outputs: int, stride: int, kernel: int = 3, groups: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _wide(inputs: int, outputs: int, stride: int) -> nn.Module:
    """With a kernel of four, a stride of two reads every pixel equally often."""
    return _plain(inputs, outputs, stride, kernel=4)


def _separable(inputs: int, outputs: int, stride: int) -> nn.Module:
    depthwise = _plain(inputs, inputs, stride, groups=inputs)
    return nn.Sequential(depthwise, _plain(inputs, outputs, 1, kernel=1))


def _filtered(inputs: int, outputs: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, _FilterResponse(outputs))


class _Standardise(nn.Module):
    """Takes out gain and offset as the middle of the patch shows them, and clips what is extreme.

    So a bright thing that parallax brings in at the edge does not drown the corner itself.
    """

    _WINDOW_TEXELS, _MAX_DEVIATIONS = 7.0, 2.2
    _VARIANCE_FLOOR = 1.0  # in grey levels, so that a flat patch divides safely

    def __init__(self) -> None:
        super().__init__()
        bell = torch.signal.windows.gaussian(SIDE, std=self._WINDOW_TEXELS)
        self.window = nn.Buffer(bell.outer(bell).reshape(-1, 1) / bell.sum() ** 2)

    def forward(self, patches: Tensor) -> Tensor:
        with torch.autocast(patches.device.type, enabled=False):
            levels = patches.flatten(1)
            centred = levels - levels @ self.window
            scale = ((centred * centred) @ self.window + self._VARIANCE_FLOOR).rsqrt()
        clipped = (centred * scale).clamp(-self._MAX_DEVIATIONS, self._MAX_DEVIATIONS)
        return clipped.reshape(-1, 1, SIDE, SIDE)


class _FilterResponse(nn.Module):
    """Filter response normalisation, then a thresholded linear unit (Singh and Krishnan)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(channels, 1, 1))
        self.offset = nn.Parameter(torch.zeros(channels, 1, 1))
        self.threshold = nn.Parameter(-torch.ones(channels, 1, 1))

    def forward(self, maps: Tensor) -> Tensor:
        scale = self.gain * ((maps * maps).mean(dim=(2, 3), keepdim=True) + 1e-6).rsqrt()
        scale, lift, threshold = (
            term.to(maps.dtype) for term in (scale, self.offset - self.threshold, self.threshold)
        )
        return torch.addcmul(lift, maps, scale).relu_() + threshold  # max(y, t) = relu(y - t) + t


class _UnitLength(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return nn.functional.normalize(values.float())
