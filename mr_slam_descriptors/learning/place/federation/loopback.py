"""Federated training between processes, over Flower's gRPC on the loopback interface only."""

import grpc
from flwr.client import NumPyClient, start_client
from flwr.server import Server, SimpleClientManager
from flwr.server.superlink.fleet.grpc_bidi.grpc_server import start_grpc_server

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.federation.strategy import Report, run_rounds
from mr_slam_descriptors.learning.place.network import PlaceModel
from mr_slam_descriptors.learning.place.options import Federation

_HOST = "127.0.0.1"


def serve(
    model: PlaceModel, federation: Federation, port: int, timeout_s: int, report: Report
) -> None:
    """Wait for the clients, run the rounds, and leave the result in `model`.

    The clients have `timeout_s` to join, and as long again to answer each round.
    """
    manager = SimpleClientManager()
    listener = start_grpc_server(manager, f"{_HOST}:{port}")
    try:
        report(f"Waiting for {federation.clients} clients on {listener.bound_address}")
        if not manager.wait_for(federation.clients, timeout_s):
            raise InputError(
                f"{len(manager)} of {federation.clients} clients joined in {timeout_s} s; "
                "start each with `mr-slam place join`, or give a longer --timeout"
            )
        run_rounds(Server(client_manager=manager), model, federation, report, timeout_s)
    finally:
        listener.stop(grace=1).wait()


def join(client: NumPyClient, port: int, timeout_s: int) -> None:
    """Wait up to `timeout_s` for the server, and take part until it ends the training."""
    address = f"{_HOST}:{port}"
    try:
        with grpc.insecure_channel(address) as channel:
            grpc.channel_ready_future(channel).result(timeout_s)
        start_client(server_address=address, client=client.to_client(), insecure=True)
    except grpc.FutureTimeoutError:
        raise InputError(
            f"{address}: no server answered in {timeout_s} s; start `mr-slam place serve`"
        ) from None
    except grpc.RpcError as error:
        raise InputError(
            f"{address}: the server stopped, or this client outlasted its --timeout"
        ) from error
