"""`mr-slam place federate`, `serve` and `join`."""

from argparse import Namespace
from dataclasses import fields
from functools import partial

from mr_slam_descriptors.cli.place_training import (
    domains_from,
    finish,
    learner_from,
    start_from,
    trainings_from,
)
from mr_slam_descriptors.learning.place.features import Features
from mr_slam_descriptors.learning.place.federation import loopback
from mr_slam_descriptors.learning.place.federation.client import PlaceClient
from mr_slam_descriptors.learning.place.federation.simulation import clients_for, simulate
from mr_slam_descriptors.learning.place.federation.splits import split
from mr_slam_descriptors.learning.place.options import Federation

_report = partial(print, flush=True)


def federate(arguments: Namespace) -> int:
    domains, model = domains_from(arguments), start_from(arguments)
    features = Features(model.encoder)
    shares = split(domains, arguments.split, arguments.clients, arguments.seed, features)
    _report(f"Reference images by client: {', '.join(str(len(s.reference)) for s in shares)}")
    clients = clients_for(model, shares, trainings_from(arguments), arguments.sites, features)
    simulate(model, clients, _federation(arguments), _report)
    return finish(model, arguments.out)


def serve(arguments: Namespace) -> int:
    model = start_from(arguments)
    loopback.serve(model, _federation(arguments), arguments.port, arguments.timeout, _report)
    return finish(model, arguments.out)


def join(arguments: Namespace) -> int:
    client = PlaceClient(learner_from(arguments), arguments.site)
    loopback.join(client, arguments.port, arguments.timeout)
    print("The server has ended the training")
    return 0


def _federation(arguments: Namespace) -> Federation:
    return Federation(*(getattr(arguments, field.name) for field in fields(Federation)))
