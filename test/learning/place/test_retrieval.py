from dataclasses import replace

import numpy as np
import pytest
import torch

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.codes import Projection
from mr_slam_descriptors.learning.place.model_file import pretrained
from mr_slam_descriptors.learning.place.network import BANDS, PlaceModel, Stream
from mr_slam_descriptors.learning.place.options import Cropping
from mr_slam_descriptors.learning.place.retrieval import (
    dictionary,
    ensemble,
    inverse_distance_weights,
    probabilities,
)
from mr_slam_descriptors.learning.place.scoring import Scores, right_answers, score
from mr_slam_descriptors.protocol.records import PLACE_BITS


def test_half_the_distance_is_32_times_as_likely_and_none_is_certain():
    weights = inverse_distance_weights(torch.tensor([[0.1, 0.2], [0.0, 0.2]]))
    assert weights.numpy() == pytest.approx(np.array([[32 / 33, 1 / 33], [1, 0]]), abs=1e-6)


def test_the_dictionary_holds_the_mean_embedding_of_each_class(model, domains):
    (member,) = ensemble([model])
    reference = replace(domains.reference.subset(slice(3)), labels=np.array(["b", "a", "b"]))
    mean = member.embed(reference, "five", Stream.REFERENCE)[[0, 2]].mean(dim=(0, 1))
    entries = dictionary(member, reference, "five")
    assert len(entries) == 2
    assert torch.allclose(entries[1], mean / mean.norm(), atol=1e-6)


def test_probabilities_are_averaged_over_an_observation_and_an_ensemble(backbone, model, domains):
    members = ensemble([model, PlaceModel(pretrained(backbone, colour=True))])
    apart = replace(domains.queries.subset(slice(2)), observations=np.array(["a", "b"]))
    singles = [probabilities([m], domains.reference, apart, Cropping()) for m in members]
    assert not np.allclose(*singles)
    together = replace(apart, observations=np.array(["a", "a"]))
    (joint,) = probabilities(members, domains.reference, together, Cropping())
    assert joint == pytest.approx(np.mean(singles, axis=(0, 1)), abs=1e-6)
    assert joint.sum() == pytest.approx(1)


def test_a_tie_and_a_place_that_is_not_in_the_reference_count_against_the_model():
    similarities = np.array([[9, 1, 1, 1, 1, 1], [5, 5, 1, 1, 1, 1], [1, 2, 3, 4, 5, 6], [1] * 6])
    right = np.zeros((4, 6), bool)
    right[:3, 0] = True
    mrr = pytest.approx((1 + 1 / 2 + 1 / 6) / 4)
    assert score(similarities, right) == Scores(
        0.25, 0.5, mrr, queries=4, unanswerable=1, classes=6
    )


def test_the_tolerance_reaches_both_ways_along_a_route(domains):
    right, classes = right_answers(domains, 2), np.unique(domains.reference.labels)
    row = sorted(domains.queries.observations).index("10.png")
    assert sorted(map(int, classes[right[row]])) == [8, 9, 10, 11, 12]
    elsewhere = replace(domains.queries, positions=domains.queries.positions + 100)
    with pytest.raises(InputError, match="no query has a reference image"):
        right_answers(replace(domains, queries=elsewhere), 2)


def test_the_share_of_bits_that_differ_is_the_angle():
    a, b = np.linalg.qr(np.random.default_rng(0).normal(size=(3 * 400, 2)))[0].T
    embeddings = np.float32([a, a + b]).reshape(2, 3, 400).repeat(BANDS // 3, axis=1)
    bits = Projection(400)(torch.from_numpy(embeddings).flatten(1)).numpy() > 0
    assert np.sum(bits[0] != bits[1]) / PLACE_BITS == pytest.approx(1 / 4, abs=0.04)
