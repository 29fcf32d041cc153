from dataclasses import replace

import numpy as np
import pytest
from flwr.client import NumPyClient

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.features import FeatureCache
from mr_slam_descriptors.learning.place.federation.client import PlaceClient, starting_model_id
from mr_slam_descriptors.learning.place.federation.simulation import simulate
from mr_slam_descriptors.learning.place.federation.splits import split
from mr_slam_descriptors.learning.place.learner import Learner
from mr_slam_descriptors.learning.place.options import OPTIMISERS, SPLITS, Federation, Training
from mr_slam_descriptors.learning.place.photos import Domains


class Adding(NumPyClient):
    """Adds a known amount to every weight. `spoil` changes its first update."""

    def __init__(self, amount, steps=1, site=0, spoil=list):
        self.amount, self.steps, self.site, self.spoil = amount, steps, site, spoil
        self.received = []

    def fit(self, parameters, config):
        self.received.append(parameters[0].flat[0].item())
        weights = [np.float32(each + self.amount) for each in parameters]
        spoil = self.spoil if len(self.received) == 1 else list
        return spoil(weights), self.steps, {"site": self.site}


def outcome(model, clients, **federation):
    """The value that every weight ends with, and the lines reported."""
    lines = []
    simulate(model, clients, Federation(**federation), lines.append)
    (value,) = np.unique(np.concatenate([each.ravel() for each in model.weights()]))
    return value, "\n".join(lines)


def crash(weights):
    raise ConnectionError


def test_clients_count_by_their_steps_whatever_their_sites(model):
    clients = [Adding(1, steps=3), Adding(5), Adding(7, site=1)]
    assert outcome(model, clients, rounds=2)[0] == pytest.approx(2 * (3 + 5 + 7) / 5)


def test_a_site_goes_its_own_way_until_the_sites_are_merged(model):
    clients = [Adding(1), Adding(3), Adding(8, site=1, steps=2)]
    assert outcome(model, clients, rounds=3, site_rounds=2)[0] == 15
    assert [client.received for client in clients] == [[0, 2, 10], [0, 2, 10], [0, 8, 10]]


def test_server_momentum_carries_on_from_a_round_with_no_update(model):
    clients = [Adding(1, spoil=crash)]
    assert outcome(model, clients, rounds=3, optimiser="fedavgm")[0] == 1 + 1.5


@pytest.mark.parametrize("optimiser", OPTIMISERS[2:])
def test_an_adaptive_optimiser_follows_a_large_change_only_a_little_way(model, optimiser):
    assert 1e-3 < outcome(model, [Adding(1)], rounds=2, optimiser=optimiser)[0] < 1e-2


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (crash, "dropped out"),
        (lambda weights: weights[:1], "sent weights of the wrong shape"),
        (lambda weights: [each[:1] for each in weights], "sent weights of the wrong shape"),
        (lambda weights: [each * np.nan for each in weights], "sent weights with NaNs"),
    ],
)
def test_a_bad_update_is_reported_and_left_out(model, spoil, message):
    value, lines = outcome(model, [Adding(1), Adding(9, spoil=spoil)], rounds=2)
    assert value == 1 + 5
    assert f"Round 1: client 1 {message}" in lines


def test_with_no_good_update_there_is_no_model(model):
    with pytest.raises(InputError, match="no client sent an update that could be used"):
        outcome(model, [Adding(np.inf)], rounds=2)


def test_fixed_steps_are_the_same_for_a_large_client_and_epochs_are_not(model, domains):
    def steps(places, **config):
        share = Domains(domains.reference, domains.queries.subset(slice(places)), domains.kind)
        client = PlaceClient(Learner(model, share, Training(), FeatureCache(model.encoder)), site=0)
        return client.fit(model.weights(), {"start": starting_model_id(model), **config})[1]

    assert [steps(places, steps=2, epochs=0) for places in (4, 24)] == [2, 2]
    assert [steps(places, steps=2, epochs=1) for places in (4, 24)] == [1, 3]


@pytest.mark.parametrize("how", SPLITS)
def test_a_split_gives_each_place_to_one_client(model, domains, how):
    looks = domains.reference.subset(domains.reference.positions[:, 0].astype(int) % 3)
    repeating = replace(domains.reference, pixels=looks.pixels, digests=looks.digests)
    shares = split(replace(domains, reference=repeating), how, 3, 0, FeatureCache(model.encoder))
    places = [sorted(map(int, share.reference.labels)) for share in shares]
    assert sorted(np.concatenate(places)) == list(range(24))
    assert places == [sorted(map(int, share.queries.labels)) for share in shares]
    strides = {stride for each in places for stride in np.diff(each)}
    assert (strides == {1}) == (how == "proximity")
    assert (strides == {3}) == (how == "clustering")
