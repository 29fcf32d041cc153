from itertools import permutations

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the extra `train`")

import torch
from torch.nn.functional import normalize

from mr_slam_descriptors.learning.descriptor.losses import PaperLosses, SoftLosses
from mr_slam_descriptors.learning.descriptor.networks import _FilterResponse

PAIRS = 5


def outputs(bits):
    values = np.random.default_rng(bits).normal(size=(2, PAIRS, bits))
    return normalize(torch.from_numpy(values), dim=2)


def distance(values, i, j):
    return float((values[0, i] - values[1, j]).norm())


def hamming(values, i, j):
    return int((values[0, i].sign() != values[1, j].sign()).sum())


def test_the_basic_loss_is_the_papers():
    x, triplets = outputs(64), []
    for i in range(PAIRS):
        hardest = min(distance(x, *pair) for pair in permutations(range(PAIRS), 2) if i in pair)
        triplets.append(max(0, 0.1 + distance(x, i, i) - hardest))
    expected = np.mean(triplets) + 3 * (1 - x.abs()).mean()
    assert PaperLosses(0.1, 3).basic(x, 0).item() == pytest.approx(expected.item())


def test_the_distillation_loss_is_the_papers_across_two_widths():
    student, teacher, losses = outputs(64), outputs(128), PaperLosses(binary_weight=0.5)
    gaps = [
        abs(distance(student, i, j) - 0.95 * distance(teacher, i, j))
        + 0.5 * abs(hamming(student, i, j) - hamming(teacher, i, j) * 64 / 128)
        for i, j in permutations(range(PAIRS), 2)
    ]
    added = losses.distilled(student, teacher, 0) - losses.basic(student, 0)
    assert added.item() == pytest.approx(2 * np.mean(gaps), rel=0.01)


def test_a_sure_teacher_gives_the_labels_and_a_torn_one_excuses_a_look_alike():
    student, losses = 8 * outputs(64), SoftLosses()
    sure = 30 * outputs(128)[:1].repeat(2, 1, 1)
    torch.testing.assert_close(
        losses.distilled(student, sure, 0.5), losses.basic(student, 0.5), rtol=1e-3, atol=0
    )

    torn, agreeing = sure.clone(), student[:1].repeat(2, 1, 1)
    torn[:, 1] = torn[:, 0]
    confusing = agreeing.clone()
    confusing[:, 1] = confusing[:, 0]
    assert losses.distilled(confusing, torn, 0.5) < losses.distilled(agreeing, torn, 0.5)
    assert losses.distilled(confusing, sure, 0.5) > losses.distilled(agreeing, sure, 0.5)


def test_filter_responses_are_normalised_by_their_power_and_then_thresholded():
    layer, maps = _FilterResponse(1), torch.tensor([[[[-6.0, 2.0], [2.0, 10.0]]]])
    layer.gain.data *= 3
    layer.offset.data += 0.5
    np.testing.assert_allclose(layer(maps).detach().ravel(), [-1, 1.5, 1.5, 5.5], rtol=1e-5)
