"""The server's side of a round: it checks the updates, averages them by site, and merges sites."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from flwr.common import (
    Code,
    FitIns,
    FitRes,
    NDArrays,
    Parameters,
    Scalar,
    Status,
    ndarrays_to_parameters,
    parameters_to_ndarrays,
)
from flwr.server import ClientManager, Server
from flwr.server.client_proxy import ClientProxy
from flwr.server.strategy import FedAdagrad, FedAdam, FedAvg, FedAvgM, FedYogi
from flwr.server.strategy.aggregate import aggregate

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.federation.client import starting_model_id
from mr_slam_descriptors.learning.place.network import PlaceModel
from mr_slam_descriptors.learning.place.options import Federation

Update = tuple[ClientProxy, FitRes]
Report = Callable[[str], None]

# An adaptive optimiser moves a weight by eta * change / (size of the change + tau). These leave a
# small change about as it is, and hold a large one to what a client's own steps would make.
_ADAPTIVE: dict[str, Any] = {"eta": 2e-3, "tau": 1e-3}
_OPTIMISERS: dict[str, Callable[..., FedAvg]] = {
    "fedavg": FedAvg,
    "fedavgm": partial(FedAvgM, server_momentum=0.5),
    "fedadam": partial(FedAdam, **_ADAPTIVE),
    "fedadagrad": partial(FedAdagrad, **_ADAPTIVE),
    "fedyogi": partial(FedYogi, **_ADAPTIVE),
}


class SiteStrategy(FedAvg):
    """Federated averaging on two levels.

    The clients of a site are averaged by FedAvg in every round. Every few rounds the chosen server
    optimiser merges the sites' models, as if the sites were its clients.
    """

    def __init__(self, model: PlaceModel, federation: Federation, report: Report) -> None:
        self.weights, self.merges = model.weights(), 0
        start = ndarrays_to_parameters(self.weights)
        super().__init__(fraction_evaluate=0.0, initial_parameters=start)
        self._optimiser = _OPTIMISERS[federation.optimiser](initial_parameters=start)
        self._federation, self._report = federation, report
        self._config: dict[str, Scalar] = {
            "start": starting_model_id(model),
            "steps": federation.local_steps,
            "epochs": federation.local_epochs,
        }
        self._numbers: dict[str, int] = {}  # of the clients, in the order that they joined
        self._asked: list[ClientProxy] = []
        self._site_of: dict[str, Scalar] = {}
        self._site_models: dict[Scalar | None, Update] = {}  # since the last merge

    def configure_fit(
        self, server_round: int, parameters: Parameters, client_manager: ClientManager
    ) -> list[tuple[ClientProxy, FitIns]]:
        """Send each connected client its site's model, without waiting for absent clients."""
        self._asked, instructions = list(client_manager.all().values()), []
        for client in self._asked:
            self._numbers.setdefault(client.cid, len(self._numbers))
            start = parameters
            if site_model := self._site_models.get(self._site_of.get(client.cid)):
                _, site_average = site_model
                start = site_average.parameters
            instructions.append((client, FitIns(start, self._config)))
        if not instructions:
            self._report(f"Round {server_round}: skipped, as no client is left")
        return instructions

    def aggregate_fit(
        self, server_round: int, results: list[Update], failures: list[Update | BaseException]
    ) -> tuple[Parameters | None, dict[str, Scalar]]:
        """Average a round's usable updates by site, and merge the sites if that is due."""
        updates = self._usable_updates(
            server_round, {client.cid: reply for client, reply in results}
        )
        self._average_by_site(updates)
        self._report(
            f"Round {server_round} of {self._federation.rounds}: "
            f"{len(updates)} of {len(self._asked)} clients' updates used"
        )
        if server_round % self._federation.site_rounds == 0:
            self.merge_sites()
        return ndarrays_to_parameters(self.weights), {}

    def merge_sites(self) -> None:
        """Merge the sites' models into `weights`, from which every site then starts again."""
        if self._site_models:
            # Flower's optimisers expect consecutive round numbers, so merges are counted apart.
            self.merges += 1
            merged, _ = self._optimiser.aggregate_fit(
                self.merges, [*self._site_models.values()], []
            )
            assert merged is not None
            self.weights = [each.astype(np.float32) for each in parameters_to_ndarrays(merged)]
            self._site_models.clear()

    def _usable_updates(self, server_round: int, replies: dict[str, FitRes]) -> list[Update]:
        """Return the updates that can be used, and report each client that sent none."""
        usable = []
        for client in self._asked:
            reply = replies.get(client.cid)
            fault = _fault(reply, self.weights) if reply else "dropped out"
            if fault:
                number = self._numbers[client.cid]
                self._report(f"Round {server_round}: client {number} {fault}; going on without it")
            else:
                usable.append((client, replies[client.cid]))
        return usable

    def _average_by_site(self, updates: list[Update]) -> None:
        sites: dict[Scalar, list[Update]] = defaultdict(list)
        for client, reply in updates:
            site = reply.metrics.get("site", 0)
            self._site_of[client.cid] = site
            sites[site].append((client, reply))
        for site, site_updates in sites.items():
            clients, replies = zip(*site_updates, strict=True)
            # Clients report their steps as `num_examples`, by which Flower weights the average.
            weighted = [(parameters_to_ndarrays(r.parameters), r.num_examples) for r in replies]
            mean = ndarrays_to_parameters(aggregate(weighted))
            steps = sum(reply.num_examples for reply in replies)
            self._site_models[site] = clients[0], FitRes(Status(Code.OK, ""), mean, steps, {})


def run_rounds(
    server: Server, model: PlaceModel, federation: Federation, report: Report, timeout_s: int | None
) -> None:
    """Run every round with the server's clients, and leave the merged weights in `model`."""
    strategy = SiteStrategy(model, federation, report)
    server.set_strategy(strategy)
    server.fit(federation.rounds, timeout_s)
    server.disconnect_all_clients(timeout_s)
    strategy.merge_sites()
    if not strategy.merges:
        raise InputError("no client sent an update that could be used, so there is no model")
    model.set_weights(strategy.weights)


def _fault(reply: FitRes, expected: NDArrays) -> str:
    """Say what is wrong with a client's update, or return an empty string if nothing is."""
    try:
        weights = parameters_to_ndarrays(reply.parameters)
    except (EOFError, ValueError):
        return "sent weights that cannot be read"
    if [(w.shape, w.dtype) for w in weights] != [(w.shape, w.dtype) for w in expected]:
        return "sent weights of the wrong shape or type"
    if not all(np.isfinite(each).all() for each in weights):
        return "sent weights with NaNs or infinities"
    return "" if reply.num_examples > 0 else "took no steps"
