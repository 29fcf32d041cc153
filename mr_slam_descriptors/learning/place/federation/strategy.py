"""The server's side of a round: screen the updates, average them by site, and merge the sites."""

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
from mr_slam_descriptors.learning.place.federation.client import start_of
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
    """Each site follows FedAvg. The chosen optimiser takes the sites' models as its clients'."""

    def __init__(self, model: PlaceModel, federation: Federation, report: Report) -> None:
        self.weights, self.merges = model.weights(), 0
        start = ndarrays_to_parameters(self.weights)
        super().__init__(fraction_evaluate=0.0, initial_parameters=start)
        self._optimiser = _OPTIMISERS[federation.optimiser](initial_parameters=start)
        self._federation, self._report = federation, report
        self._config: dict[str, Scalar] = {
            "start": start_of(model),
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
        """Whoever is still there takes part, and nobody is waited for."""
        self._asked, instructions = list(client_manager.all().values()), []
        for client in self._asked:
            self._numbers.setdefault(client.cid, len(self._numbers))
            site = self._site_models.get(self._site_of.get(client.cid))
            instructions.append(
                (client, FitIns(site[1].parameters if site else parameters, self._config))
            )
        if not instructions:
            self._report(f"Round {server_round}: skipped, as no client is left")
        return instructions

    def aggregate_fit(
        self, server_round: int, results: list[Update], failures: list[Update | BaseException]
    ) -> tuple[Parameters | None, dict[str, Scalar]]:
        updates = self._screen(server_round, {client.cid: reply for client, reply in results})
        self._average_by_site(updates)
        self._report(
            f"Round {server_round} of {self._federation.rounds}: "
            f"{len(updates)} of {len(self._asked)} clients' updates used"
        )
        if server_round % self._federation.site_rounds == 0:
            self.merge_sites()
        return ndarrays_to_parameters(self.weights), {}

    def merge_sites(self) -> None:
        if self._site_models:
            # The optimisers count on their rounds having no gaps.
            self.merges += 1
            merged, _ = self._optimiser.aggregate_fit(
                self.merges, [*self._site_models.values()], []
            )
            assert merged is not None
            self.weights = [each.astype(np.float32) for each in parameters_to_ndarrays(merged)]
            self._site_models.clear()

    def _screen(self, server_round: int, replies: dict[str, FitRes]) -> list[Update]:
        sound = []
        for client in self._asked:
            reply = replies.get(client.cid)
            if fault := _fault(reply, self.weights) if reply else "dropped out":
                number = self._numbers[client.cid]
                self._report(f"Round {server_round}: client {number} {fault}; going on without it")
            else:
                sound.append((client, replies[client.cid]))
        return sound

    def _average_by_site(self, updates: list[Update]) -> None:
        sites: dict[Scalar, list[Update]] = defaultdict(list)
        for client, reply in updates:
            self._site_of[client.cid] = site = reply.metrics.get("site", 0)
            sites[site].append((client, reply))
        for site, members in sites.items():
            counted = [(parameters_to_ndarrays(r.parameters), r.num_examples) for _, r in members]
            mean, steps = ndarrays_to_parameters(aggregate(counted)), sum(n for _, n in counted)
            self._site_models[site] = members[0][0], FitRes(Status(Code.OK, ""), mean, steps, {})


def run_rounds(
    server: Server, model: PlaceModel, federation: Federation, report: Report, timeout_s: int | None
) -> None:
    """Leave in `model` what the server's clients learn."""
    strategy = SiteStrategy(model, federation, report)
    server.set_strategy(strategy)
    server.fit(federation.rounds, timeout_s)
    server.disconnect_all_clients(timeout_s)
    strategy.merge_sites()
    if not strategy.merges:
        raise InputError("no client sent an update that could be used, so there is no model")
    model.set_weights(strategy.weights)


def _fault(reply: FitRes, expected: NDArrays) -> str:
    try:
        weights = parameters_to_ndarrays(reply.parameters)
    except (EOFError, ValueError):
        return "sent weights that cannot be read"
    if [(w.shape, w.dtype) for w in weights] != [(w.shape, w.dtype) for w in expected]:
        return "sent weights of the wrong shape or type"
    if not all(np.isfinite(each).all() for each in weights):
        return "sent weights with NaNs or infinities"
    return "" if reply.num_examples > 0 else "took no steps"
