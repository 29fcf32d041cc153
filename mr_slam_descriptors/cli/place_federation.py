"""The commands `mr-slam place federate`, `serve` and `join`."""

from argparse import Namespace
from dataclasses import fields
from functools import partial

from mr_slam_descriptors.cli.place_training import (
    domains_from,
    learner_from,
    save_and_report,
    starting_model_from,
    trainings_from,
)
from mr_slam_descriptors.learning.place.features import FeatureCache
from mr_slam_descriptors.learning.place.federation import loopback
from mr_slam_descriptors.learning.place.federation.client import PlaceClient
from mr_slam_descriptors.learning.place.federation.simulation import clients_for, simulate
from mr_slam_descriptors.learning.place.federation.splits import split
from mr_slam_descriptors.learning.place.options import Federation

_report = partial(print, flush=True)


def federate(arguments: Namespace) -> int:
    """Partition one data set among simulated clients, and train a model with them."""
    domains, model = domains_from(arguments), starting_model_from(arguments)
    features = FeatureCache(model.encoder)
    partitions = split(domains, arguments.split, arguments.clients, arguments.seed, features)
    sizes = ", ".join(str(len(partition.reference)) for partition in partitions)
    _report(f"Reference images by client: {sizes}")
    clients = clients_for(model, partitions, trainings_from(arguments), arguments.sites, features)
    simulate(model, clients, _federation(arguments), _report)
    return save_and_report(model, arguments.out)


def serve(arguments: Namespace) -> int:
    """Train a model with clients that join from other processes."""
    model = starting_model_from(arguments)
    loopback.serve(model, _federation(arguments), arguments.port, arguments.timeout, _report)
    return save_and_report(model, arguments.out)


def join(arguments: Namespace) -> int:
    """Train on the given images as a client of `serve`."""
    client = PlaceClient(learner_from(arguments), arguments.site)
    loopback.join(client, arguments.port, arguments.timeout)
    print("The server has ended the training")
    return 0


def _federation(arguments: Namespace) -> Federation:
    return Federation(*(getattr(arguments, field.name) for field in fields(Federation)))
