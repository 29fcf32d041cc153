"""Losses on two aligned batches: row i of both shows one point, and other rows are negatives."""

import torch
from torch import Tensor
from torch.nn import functional

TEMPERATURE = 0.12


def contrastive_loss(first: Tensor, second: Tensor, sharpness: float) -> Tensor:
    """Cross-entropy of picking each row's partner out of the other batch, in both directions.

    A sign has no gradient, so tanh stands in for it. As `sharpness` grows, the cosine of two
    codes approaches 1 - 2 * Hamming distance / bits.
    """
    first, second = (functional.normalize(torch.tanh(sharpness * x)) for x in (first, second))
    logits = (first / TEMPERATURE) @ second.T
    forwards, backwards = (logits.log_softmax(dim).diagonal().mean() for dim in (0, 1))
    return -(forwards + backwards) / 2
