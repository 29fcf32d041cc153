"""Losses on the outputs (2, pairs, bits) for two aligned batches of patches.

Row i of both batches shows one point, and every other row is a negative. `progress` runs from 0
to 1 over the training.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from mr_slam_descriptors.learning.distances import unit_distances


@dataclass(frozen=True)
class PaperLosses:
    """The losses of Guo et al., on outputs of unit length.

    The margin and the two weights were chosen in trainings of 400 steps on Notre Dame, scored on
    two buildings that were set aside.
    """

    margin: float = 0.5
    binarisation_weight: float = 10.0
    binary_weight: float = 0.001

    def basic(self, outputs: Tensor, progress: float) -> Tensor:
        """Return the hardest-negative triplet loss, plus each output's distance from its sign."""
        distances = unit_distances(*outputs)
        negatives = distances.masked_fill(_positives(distances), torch.inf)
        hardest = torch.minimum(negatives.amin(dim=0), negatives.amin(dim=1))
        triplet = (self.margin + distances.diagonal() - hardest).relu().mean()
        return triplet + self.binarisation_weight * (outputs - outputs.sign()).abs().mean()

    def distilled(self, outputs: Tensor, teacher_outputs: Tensor, progress: float) -> Tensor:
        """Return the basic loss plus the distillation loss."""
        return self.basic(outputs, progress) + 2 * self.distillation(outputs, teacher_outputs)

    def distillation(self, outputs: Tensor, teacher_outputs: Tensor) -> Tensor:
        """Return how far the student's distances between negatives are from the teacher's.

        Only distances are compared, so the two networks may have different numbers of outputs.
        """
        real = unit_distances(*outputs) - 0.95 * unit_distances(*teacher_outputs)
        bit_ratio = outputs.shape[2] / teacher_outputs.shape[2]
        binary = _hamming(outputs) - bit_ratio * _hamming(teacher_outputs)
        return (real.abs() + self.binary_weight * binary.abs())[~_positives(real)].mean()


@dataclass(frozen=True)
class SoftLosses:
    """Contrastive (InfoNCE) losses: each patch must pick its match out of the other batch.

    A sign has no gradient, so tanh stands in for it. The cosine of two such codes approaches
    1 - 2 * Hamming distance / bits as they sharpen, but the sharpest learn worse.
    """

    temperature: float = 0.1  # a lower one puts more of the weight on the hardest negatives
    margin: float = 0.3  # of cosine, by which a match must beat the negatives
    sharpness: tuple[float, float] = (0.5, 1.2)  # the gain inside tanh, at the start and the end
    teacher_sharpness: float = 0.8
    teacher_temperature: float = 0.07  # a lower one makes the soft targets more like hard labels

    def basic(self, outputs: Tensor, progress: float) -> Tensor:
        """Return the cross-entropy against the true matches, averaged over both directions."""
        logits = self._logits(outputs, progress)
        return -torch.stack([logits.log_softmax(dim).diagonal() for dim in (0, 1)]).mean()

    def distilled(self, outputs: Tensor, teacher_outputs: Tensor, progress: float) -> Tensor:
        """Return the cross-entropy against the teacher's softmax, in place of the true matches.

        These soft targets excuse negatives that look alike, and matches that do not.
        """
        logits = self._logits(outputs, progress)
        teacher_logits = (
            _cosines(teacher_outputs, self.teacher_sharpness) / self.teacher_temperature
        )
        terms = [(teacher_logits.softmax(dim) * logits.log_softmax(dim)).sum(dim) for dim in (0, 1)]
        return -torch.stack(terms).mean()

    def _logits(self, outputs: Tensor, progress: float) -> Tensor:
        first, last = self.sharpness
        cosines = _cosines(outputs, first * (last / first) ** progress)
        return (cosines - self.margin * _positives(cosines)) / self.temperature


def _positives(table: Tensor) -> Tensor:
    """Return the mask of the matching pairs in a square table, which is its diagonal."""
    return torch.eye(len(table), dtype=torch.bool, device=table.device)


def _cosines(outputs: Tensor, sharpness: float) -> Tensor:
    """Return the cosines (pairs, pairs) between the two batches' tanh codes."""
    first, second = functional.normalize(torch.tanh(sharpness * outputs), dim=2)
    return first @ second.T


def _hamming(outputs: Tensor) -> Tensor:
    """Return the Hamming distances (pairs, pairs) between the two batches, by a smoothed sign."""
    first, second = outputs / (outputs.abs() + 1e-5)
    return (outputs.shape[2] - first @ second.T) / 2
