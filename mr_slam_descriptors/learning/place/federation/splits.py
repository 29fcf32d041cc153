"""Partitions one data set among clients, to study how a federation would learn it."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial import KDTree

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.features import FeatureCache
from mr_slam_descriptors.learning.place.photos import Domains
from mr_slam_descriptors.learning.place.retrieval import group_means


def split(
    domains: Domains, how: str, clients: int, seed: int, features: FeatureCache
) -> list[Domains]:
    """Give each class of the reference to one client, with the queries that are nearest to it."""
    reference, rng = domains.reference, np.random.default_rng(seed)
    _, first_rows, classes = np.unique(reference.labels, return_index=True, return_inverse=True)
    if len(first_rows) < 2 * clients:
        raise InputError(f"{len(first_rows)} places cannot give {clients} clients two each")
    if how == "random":
        owners = rng.permutation(len(first_rows)) % clients
    elif how == "clustering":
        descriptors = features.fixed(reference, "whole").flatten(1)
        owners = _cluster(group_means(descriptors, reference.labels).numpy(), clients, rng)
    elif domains.kind.radius:
        owners = _cluster(reference.positions[first_rows], clients, rng)
    else:
        raise InputError(f"{domains.kind.name} has no proximity; give --split clustering or random")
    _, nearest = KDTree(reference.positions[first_rows]).query(domains.queries.positions)
    return [
        Domains(
            reference.subset(owners[classes] == client),
            domains.queries.subset(owners[nearest] == client),
            domains.kind,
        )
        for client in range(clients)
    ]


def _cluster(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the k-means cluster of each point."""
    # SciPy warns of an empty cluster, but the client that gets it gives a clearer error.
    with warnings.catch_warnings(action="ignore"):
        return kmeans2(points - points.mean(axis=0), count, iter=50, minit="++", seed=rng)[1]
