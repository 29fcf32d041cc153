"""A server and clients that talk over real sockets."""

import queue
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from flwr.client import NumPyClient
from flwr.common import bytes_to_ndarray, ndarray_to_bytes
from flwr.proto.transport_pb2 import ClientMessage

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.features import FeatureCache
from mr_slam_descriptors.learning.place.federation import loopback
from mr_slam_descriptors.learning.place.federation.client import PlaceClient
from mr_slam_descriptors.learning.place.federation.simulation import simulate
from mr_slam_descriptors.learning.place.learner import Learner
from mr_slam_descriptors.learning.place.model_file import load_model, pretrained
from mr_slam_descriptors.learning.place.network import PlaceModel
from mr_slam_descriptors.learning.place.options import Federation, Training

from programs import MR_SLAM

PATIENCE_S = 120


@contextmanager
def running(*arguments):
    command = [*MR_SLAM, "place", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def tapped(port):
    """Gives a port that leads to `port`, and what was sent into each connection to it."""
    listener, sent = socket.create_server(("127.0.0.1", 0)), []

    def carry(source, sink, kept):
        with source, suppress(OSError):
            while data := source.recv(65536):
                kept += data
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                sent.append(bytearray())
                for ends in ((near, far, sent[-1]), (far, near, bytearray())):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield listener.getsockname()[1], sent
        listener.shutdown(socket.SHUT_RDWR)


def grpc_messages(sent):
    """The messages in one direction of an HTTP/2 connection."""
    frames, data = sent[24:], bytearray()
    while frames:
        end = 9 + int.from_bytes(frames[:3])
        data += frames[9:end] if frames[3] == 0 else b""
        frames = frames[end:]
    while data:
        end = 5 + int.from_bytes(data[1:5])
        yield bytes(data[5:end])
        data = data[end:]


def client_for(model, domains):
    return PlaceClient(Learner(model, domains, Training(), FeatureCache(model.encoder)), site=0)


def test_nothing_but_weights_and_counts_leaves_a_client(backbone, route, domains, model, tmp_path):
    plan = "--clients", 1, "--rounds", 2, "--local-steps", 3, "--out", tmp_path / "model"
    with running("serve", "--backbone", backbone, "--port", 0, *plan) as server:
        host, port = server.stdout.readline().split()[-1].split(":")
        assert host == "127.0.0.1"
        with (
            tapped(int(port)) as (tap, sent),
            running("join", *route, "--backbone", backbone, "--port", tap, "--site", 4) as client,
        ):
            assert client.wait(PATIENCE_S) == server.wait(PATIENCE_S) == 0

    messages = [each for stream in sent for each in grpc_messages(stream)]
    disconnects = [ClientMessage(disconnect_res={"reason": r}) for r in ("ACK", "RECONNECT")]
    updates = [m for m in messages if m not in map(ClientMessage.SerializeToString, disconnects)]
    assert len(updates) == 2
    for update in updates:
        weights = map(bytes_to_ndarray, ClientMessage.FromString(update).fit_res.parameters.tensors)
        pairs = zip(weights, model.weights(), strict=True)
        tensors = [ndarray_to_bytes(each.reshape(like.shape)) for each, like in pairs]
        allowed = ClientMessage.FitRes(
            status={"message": "Success"},
            parameters={"tensors": tensors, "tensor_type": "numpy.ndarray"},
            num_examples=3,
            metrics={"site": {"sint64": 4}},
        )
        assert update == ClientMessage(fit_res=allowed).SerializeToString()
    assert sum(map(len, sent)) - sum(map(len, messages)) < 1500  # HTTP/2's headers and pings

    # What it sent was the weights: the server ends with the model that a simulation does.
    simulate(model, [client_for(model, domains)], Federation(rounds=2, local_steps=3), print)
    for name, served in load_model(tmp_path / "model").head.named_parameters():
        assert served.abs().max() > 0
        assert np.allclose(served.detach(), model.head.get_parameter(name).detach(), atol=2e-5)


class Stalling(NumPyClient):
    def __init__(self):
        self.resume = threading.Event()

    def fit(self, parameters, config):
        self.resume.wait(PATIENCE_S)
        return [each + 1 for each in parameters], 1, {}


class Steady(NumPyClient):
    def fit(self, parameters, config):
        return [each + 2 for each in parameters], 1, {}


def test_the_server_goes_on_without_clients_that_leave_or_stall(backbone, domains, model):
    lines, stalling = queue.Queue(), Stalling()
    leaving = client_for(PlaceModel(pretrained(backbone, colour=True)), domains)
    with ThreadPoolExecutor(4) as pool:
        server = pool.submit(loopback.serve, model, Federation(3, rounds=2), 0, 5, lines.put)
        port = int(lines.get(timeout=PATIENCE_S).split(":")[-1])
        joins = [
            pool.submit(loopback.join, each, port, 5) for each in (Steady(), leaving, stalling)
        ]
        server.result(PATIENCE_S)
        stalling.resume.set()
    assert all(np.all(each == 4) for each in model.weights())
    assert sum("dropped out" in line for line in lines.queue) == 2
    assert joins[0].exception() is None
    assert "give both the same --backbone" in str(joins[1].exception())
    assert "outlasted its --timeout" in str(joins[2].exception())


def test_neither_side_waits_for_ever(model):
    with pytest.raises(InputError, match="0 of 5 clients joined in 1 s"):
        loopback.serve(model, Federation(), 0, 1, print)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no server answered in 1 s"):
            loopback.join(Steady(), unheard.getsockname()[1], 1)


def test_flower_reports_to_nobody():
    from flwr.supercore import telemetry

    assert telemetry.FLWR_TELEMETRY_ENABLED == "0"
