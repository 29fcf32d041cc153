"""The two training recipes: that of Guo et al., and that of the shipped model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import nn
from torch.optim import Optimizer

from mr_slam_descriptors.learning.descriptor import networks
from mr_slam_descriptors.learning.descriptor.losses import PaperLosses, SoftLosses


@dataclass(frozen=True)
class Recipe:
    """The networks, losses and optimisers with which a teacher and its student are trained."""

    networks: Mapping[str, Callable[[], nn.Module]]  # by role
    steps: Mapping[str, int]  # by role, unless the user says otherwise
    losses: PaperLosses | SoftLosses
    optimisers: Callable[[nn.Module], list[Optimizer]]  # at their initial learning rates


def _adam(network: nn.Module) -> list[Optimizer]:
    return [torch.optim.Adam(network.parameters(), lr=0.01, fused=True)]


def _muon(network: nn.Module) -> list[Optimizer]:
    """Optimise kernels and matrices with Muon, and the remaining vectors with Adam."""
    weights = [each for each in network.parameters() if each.dim() > 1]
    others = [each for each in network.parameters() if each.dim() == 1]
    return [_KernelMuon(weights), torch.optim.Adam(others, lr=0.01, fused=True)]


class _KernelMuon(torch.optim.Muon):
    """Muon for convolutions. It takes only matrices, so it gets views with a row per filter."""

    def __init__(self, weights: list[nn.Parameter]) -> None:
        self._weights = weights
        self._matrices = [each.data.movedim(1, -1).view(len(each), -1) for each in weights]
        super().__init__(self._matrices, lr=0.03, weight_decay=0.02, momentum=0.9)
        self.register_step_pre_hook(self._share_gradients)

    def _share_gradients(self, *_: object) -> None:
        for weight, matrix in zip(self._weights, self._matrices, strict=True):
            assert weight.grad is not None
            matrix.grad = weight.grad.movedim(1, -1).flatten(1)


RECIPES = {
    "shipped": Recipe(
        {"teacher": networks.teacher, "student": networks.student},
        {"teacher": 5_000, "student": 6_000},
        SoftLosses(),
        _muon,
    ),
    "paper": Recipe(
        {"teacher": networks.paper_teacher, "student": networks.paper_student},
        {"teacher": 20_000, "student": 20_000},
        PaperLosses(),
        _adam,
    ),
}
