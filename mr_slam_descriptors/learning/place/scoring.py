"""Scores place retrieval by recall and mean reciprocal rank (MRR)."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.photos import Domains


@dataclass(frozen=True)
class Scores:
    recall_at_1: float
    recall_at_5: float
    mrr: float
    queries: int
    unanswerable: int  # queries whose place is not in the reference; they count as misses
    classes: int


def right_answers(domains: Domains, tolerance: float | None) -> np.ndarray:
    """Return the mask (observations, classes) of the classes that are right for each query."""
    _, query_rows = np.unique(domains.queries.observations, return_index=True)
    _, reference_rows = np.unique(domains.reference.labels, return_index=True)
    radius = domains.radius(tolerance)
    distances = cdist(
        domains.queries.positions[query_rows], domains.reference.positions[reference_rows]
    )
    right = distances <= radius
    if not right.any():
        raise InputError(
            f"no query has a reference image of its place, with a tolerance of {radius:g}; "
            "check that they cover the same places, and --tolerance"
        )
    return right


def score(similarities: np.ndarray, right: np.ndarray) -> Scores:
    """Score the rank of each query's best right class. A wrong class that ties ranks before it."""
    best = np.where(right, similarities, -np.inf).max(axis=1, keepdims=True)
    answerable = right.any(axis=1)
    wrong_before = np.count_nonzero((similarities >= best) & ~right, axis=1)
    ranks = np.where(answerable, 1 + wrong_before, np.inf)
    return Scores(
        recall_at_1=float(np.mean(ranks <= 1)),
        recall_at_5=float(np.mean(ranks <= 5)),
        mrr=float(np.mean(1 / ranks)),
        queries=len(right),
        unanswerable=int(np.sum(~answerable)),
        classes=right.shape[1],
    )
