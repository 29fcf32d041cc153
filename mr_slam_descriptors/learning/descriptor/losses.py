"""Losses on the outputs (2, pairs, bits) for two aligned batches of patches.

Row i of both batches shows one point, and every other row is a negative. `progress` runs from 0
to 1 over the training.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class PaperLosses:
    """Those of Guo et al., on outputs of unit length. The defaults are chosen on validation."""

    margin: float = 0.5
    binarisation_weight: float = 10.0
    binary_weight: float = 0.001

    def basic(self, outputs: Tensor, progress: float) -> Tensor:
        """The triplet loss with the hardest negative, and each output's gap from its sign."""
        distances = _distances(outputs)
        negatives = distances.masked_fill(_partners(distances), torch.inf)
        hardest = torch.minimum(negatives.amin(dim=0), negatives.amin(dim=1))
        triplet = (self.margin + distances.diagonal() - hardest).relu().mean()
        return triplet + self.binarisation_weight * (outputs - outputs.sign()).abs().mean()

    def distilled(self, outputs: Tensor, teachers: Tensor, progress: float) -> Tensor:
        return self.basic(outputs, progress) + 2 * self.distillation(outputs, teachers)

    def distillation(self, outputs: Tensor, teachers: Tensor) -> Tensor:
        """It compares distances to the negatives, so the two networks may differ in width."""
        real = _distances(outputs) - 0.95 * _distances(teachers)
        binary = _hamming(outputs) - outputs.shape[2] / teachers.shape[2] * _hamming(teachers)
        return (real.abs() + self.binary_weight * binary.abs())[~_partners(real)].mean()


@dataclass(frozen=True)
class SoftLosses:
    """Cross-entropies of picking each row's partner out of the other batch, both ways round.

    A sign has no gradient, so tanh stands in for it. The cosine of two such codes approaches
    1 - 2 * Hamming distance / bits as they sharpen, but the sharpest learn worse.
    """

    temperature: float = 0.1
    margin: float = 0.3
    sharpness: tuple[float, float] = (0.5, 1.2)  # at the start and at the end
    teacher_sharpness: float = 0.8
    teacher_temperature: float = 0.07

    def basic(self, outputs: Tensor, progress: float) -> Tensor:
        logits = self._logits(outputs, progress)
        return -torch.stack([logits.log_softmax(dim).diagonal() for dim in (0, 1)]).mean()

    def distilled(self, outputs: Tensor, teachers: Tensor, progress: float) -> Tensor:
        """The teacher's odds replace the labels. They excuse look-alikes and hopeless pairs."""
        logits = self._logits(outputs, progress)
        odds = _cosines(teachers, self.teacher_sharpness) / self.teacher_temperature
        terms = [(odds.softmax(dim) * logits.log_softmax(dim)).sum(dim) for dim in (0, 1)]
        return -torch.stack(terms).mean()

    def _logits(self, outputs: Tensor, progress: float) -> Tensor:
        first, last = self.sharpness
        cosines = _cosines(outputs, first * (last / first) ** progress)
        return (cosines - self.margin * _partners(cosines)) / self.temperature


def _partners(table: Tensor) -> Tensor:
    return torch.eye(len(table), dtype=torch.bool, device=table.device)


def _cosines(outputs: Tensor, sharpness: float) -> Tensor:
    first, second = functional.normalize(torch.tanh(sharpness * outputs), dim=2)
    return first @ second.T


def _distances(outputs: Tensor) -> Tensor:
    return (2 - 2 * outputs[0] @ outputs[1].T).clamp(min=1e-6).sqrt()


def _hamming(outputs: Tensor) -> Tensor:
    first, second = outputs / (outputs.abs() + 1e-5)
    return (outputs.shape[2] - first @ second.T) / 2
