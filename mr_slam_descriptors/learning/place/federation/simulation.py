"""Simulates federated training in one process, where the clients take turns on one model."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

from flwr.client import NumPyClient
from flwr.common import (
    DisconnectRes,
    EvaluateIns,
    EvaluateRes,
    FitIns,
    FitRes,
    GetParametersIns,
    GetParametersRes,
    GetPropertiesIns,
    GetPropertiesRes,
)
from flwr.server import Server, SimpleClientManager
from flwr.server.client_proxy import ClientProxy

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.learning.place.features import FeatureCache
from mr_slam_descriptors.learning.place.federation.client import PlaceClient
from mr_slam_descriptors.learning.place.federation.strategy import Report, run_rounds
from mr_slam_descriptors.learning.place.learner import Learner
from mr_slam_descriptors.learning.place.network import PlaceModel
from mr_slam_descriptors.learning.place.options import Federation, Training
from mr_slam_descriptors.learning.place.photos import Domains


def clients_for(
    model: PlaceModel,
    partitions: Sequence[Domains],
    trainings: Sequence[Training],
    sites: int,
    features: FeatureCache,
) -> list[PlaceClient]:
    """Make a client for each partition. The `trainings` and the sites are dealt out in turn."""
    clients = []
    for number, (partition, training) in enumerate(zip(partitions, cycle(trainings))):
        with as_input_error(f"client {number} of {len(partitions)}", InputError):
            clients.append(
                PlaceClient(Learner(model, partition, training, features), number % sites)
            )
    return clients


def simulate(
    model: PlaceModel, clients: Sequence[NumPyClient], federation: Federation, report: Report
) -> None:
    """Run the rounds on Flower's server, one client at a time, and leave the result in `model`."""
    manager = SimpleClientManager()
    for number, client in enumerate(clients):
        manager.register(_LocalProxy(str(number), client))
    server = Server(client_manager=manager)
    server.set_max_workers(1)
    run_rounds(server, model, federation, report, timeout_s=None)


class _LocalProxy(ClientProxy):
    """Calls a client directly. Flower's own simulation would need a Ray cluster for that."""

    def __init__(self, cid: str, client: NumPyClient) -> None:
        super().__init__(cid)
        self._client = client.to_client()

    def fit(self, ins: FitIns, *_: Any, **__: Any) -> FitRes:
        return self._client.fit(ins)

    def evaluate(self, ins: EvaluateIns, *_: Any, **__: Any) -> EvaluateRes:
        return self._client.evaluate(ins)

    def get_parameters(self, ins: GetParametersIns, *_: Any, **__: Any) -> GetParametersRes:
        return self._client.get_parameters(ins)

    def get_properties(self, ins: GetPropertiesIns, *_: Any, **__: Any) -> GetPropertiesRes:
        return self._client.get_properties(ins)

    def reconnect(self, *_: Any, **__: Any) -> DisconnectRes:
        return DisconnectRes(reason="")
