"""Scores a patch descriptor by FPR95, the false positive rate at 95% recall. It needs no torch."""

from collections.abc import Callable

import numpy as np

from mr_slam_descriptors.learning.descriptor.sources.images import reduced
from mr_slam_descriptors.learning.descriptor.sources.patch_set import EvaluationPairs

_RECALL = 0.95
_CHUNK = 500  # patches that are described at once, which bounds the memory


def score(describe: Callable[[np.ndarray], np.ndarray], evaluation: EvaluationPairs) -> float:
    """Return the FPR95 of a function that maps float32 patches (N, 32, 32) to packed bits."""
    chunks = np.split(evaluation.patches, range(_CHUNK, len(evaluation.patches), _CHUNK))
    codes = np.concatenate([describe(reduced(chunk)) for chunk in chunks])
    return fpr95_percent(hamming_distances(codes, evaluation.pairs), evaluation.matching)


def hamming_distances(codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return np.unpackbits(codes[pairs[:, 0]] ^ codes[pairs[:, 1]], axis=1).sum(axis=1)


def fpr95_percent(distances: np.ndarray, matching: np.ndarray) -> float:
    """Return the percentage of non-matching pairs within the distance that gives 95% recall.

    Hamming distances tie, so the figure is interpolated along the ROC curve.
    """
    thresholds = np.append(-1, np.unique(distances))

    def share_accepted(among: np.ndarray) -> np.ndarray:
        return np.searchsorted(np.sort(among), thresholds, "right") / len(among)

    recall = share_accepted(distances[matching])
    false_positive_rate = share_accepted(distances[~matching])
    return 100 * float(np.interp(_RECALL, recall, false_positive_rate))
