"""The two ways to train: the paper's, and that of the shipped model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import nn
from torch.optim import Optimizer

from mr_slam_descriptors.learning.descriptor import networks
from mr_slam_descriptors.learning.descriptor.losses import PaperLosses, SoftLosses


@dataclass(frozen=True)
class Recipe:
    networks: Mapping[str, Callable[[], nn.Module]]  # by role
    steps: Mapping[str, int]  # by role, unless the user says otherwise
    losses: PaperLosses | SoftLosses
    optimisers: Callable[[nn.Module], list[Optimizer]]  # their rates fall evenly to zero


def _adam(network: nn.Module) -> list[Optimizer]:
    return [torch.optim.Adam(network.parameters(), lr=0.01, fused=True)]


def _muon(network: nn.Module) -> list[Optimizer]:
    weights = [each for each in network.parameters() if each.dim() > 1]
    others = [each for each in network.parameters() if each.dim() == 1]
    return [_KernelMuon(weights), torch.optim.Adam(others, lr=0.01, fused=True)]


class _KernelMuon(torch.optim.Muon):
    """Muon takes only matrices, so it is given views of the kernels, a row to each filter."""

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
