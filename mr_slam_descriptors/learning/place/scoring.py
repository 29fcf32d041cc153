"""Recall and mean reciprocal rank."""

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
    """(observations, classes) bool, both sorted."""
    _, asked = np.unique(domains.queries.observations, return_index=True)
    _, known = np.unique(domains.reference.labels, return_index=True)
    radius = domains.radius(tolerance)
    right = cdist(domains.queries.positions[asked], domains.reference.positions[known]) <= radius
    if not right.any():
        raise InputError(
            f"no query has a reference image of its place, with a tolerance of {radius:g}; "
            "check that they cover the same places, and --tolerance"
        )
    return right


def score(likeness: np.ndarray, right: np.ndarray) -> Scores:
    """A wrong class that ties with the best right one ranks before it."""
    best = np.where(right, likeness, -np.inf).max(axis=1, keepdims=True)
    answerable = right.any(axis=1)
    ranks = np.where(answerable, 1 + ((likeness >= best) & ~right).sum(axis=1), np.inf)
    return Scores(
        recall_at_1=float(np.mean(ranks <= 1)),
        recall_at_5=float(np.mean(ranks <= 5)),
        mrr=float(np.mean(1 / ranks)),
        queries=len(right),
        unanswerable=int(np.sum(~answerable)),
        classes=right.shape[1],
    )
