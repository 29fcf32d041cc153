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
    """Build the shipped student network.

    Run time depends more on the feature maps' area than on the parameters, so it strides early.
    """
    return _network(
        _conv_block, ((16, 2), (32, 2), (32, 1), (64, 2)), DESCRIPTOR_BITS, _wide_conv_block
    )


def teacher() -> nn.Module:
    """Build the shipped recipe's teacher, which is the student at twice the width.

    A CPU trains it seven times faster than a network of HardNet's shape.
    """
    return _network(
        _conv_block, ((32, 2), (64, 2), (64, 1), (128, 2)), TEACHER_BITS, _wide_conv_block
    )


def hardnet() -> nn.Module:
    """Build a network of HardNet's shape (Mishchuk et al.), which is the baseline for speed."""
    return _network(_conv_block, _HARDNET_LAYERS, TEACHER_BITS, _conv_block).append(_UnitLength())


def paper_teacher() -> nn.Module:
    """Build the teacher of Guo et al., which has HyNet's shape (Tian et al.)."""
    return _network(_frn_block, _HARDNET_LAYERS, TEACHER_BITS, _frn_block).append(_UnitLength())


def paper_student() -> nn.Module:
    """Build the student of Guo et al., which uses depthwise separable convolutions."""
    layers = ((16, 2), (32, 2), (64, 1), (128, 2), (64, 1))
    return _network(_separable_block, layers, DESCRIPTOR_BITS, _conv_block).append(_UnitLength())


def _network(
    block: Block, layers: tuple[tuple[int, int], ...], bits: int, first_block: Block
) -> nn.Sequential:
    """Stack a block for each (channels, stride) of `layers`, and a head of `bits` outputs."""
    network, channels, side = nn.Sequential(_Standardise()), 1, SIDE
    for outputs, stride in layers:
        make_block = first_block if channels == 1 else block
        network.append(make_block(channels, outputs, stride))
        channels, side = outputs, side // stride
    # Centring each output sets its bit in about half of all patches.
    head = nn.Linear(channels * side**2, bits, bias=False), nn.BatchNorm1d(bits, affine=False)
    return network.extend([nn.Flatten(), *head])


def _conv_block(
    inputs: int, outputs: int, stride: int, kernel: int = 3, groups: int = 1
) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _wide_conv_block(inputs: int, outputs: int, stride: int) -> nn.Module:
    """Build a block with a 4x4 kernel, which at a stride of two reads every pixel equally often."""
    return _conv_block(inputs, outputs, stride, kernel=4)


def _separable_block(inputs: int, outputs: int, stride: int) -> nn.Module:
    depthwise = _conv_block(inputs, inputs, stride, groups=inputs)
    return nn.Sequential(depthwise, _conv_block(inputs, outputs, 1, kernel=1))


def _frn_block(inputs: int, outputs: int, stride: int) -> nn.Module:
    """Build a convolution with filter response normalisation in place of batch normalisation."""
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, _FilterResponse(outputs))


class _Standardise(nn.Module):
    """Removes gain and offset, as measured in the middle of the patch, and clips extreme values.

    So a bright object that parallax brings in at the edge does not drown the corner itself.
    """

    # A narrower Gaussian window ignores more of the edge, but measures the gain from fewer texels.
    _WINDOW_TEXELS = 7.0
    _MAX_DEVIATIONS = 2.2  # a lower limit suppresses more clutter, and more of the true contrast
    _VARIANCE_FLOOR = 1.0  # in grey levels squared, so that a flat patch divides safely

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
    """Applies filter response normalisation and a thresholded linear unit (Singh and Krishnan)."""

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
