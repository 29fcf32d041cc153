"""FPR95, the usual figure for a patch descriptor. It needs no torch."""

from collections.abc import Callable

import numpy as np

from mr_slam_descriptors.learning.descriptor.sources.images import reduced
from mr_slam_descriptors.learning.descriptor.sources.patch_set import Trial

_RECALL = 0.95
_CHUNK = 500


def score(describe: Callable[[np.ndarray], np.ndarray], trial: Trial) -> float:
    """FPR95 of a function from float32 patches (N, 32, 32) to packed bits."""
    chunks = np.split(trial.patches, range(_CHUNK, len(trial.patches), _CHUNK))
    codes = np.concatenate([describe(reduced(chunk)) for chunk in chunks])
    return fpr95_percent(hamming_distances(codes, trial.pairs), trial.matching)


def hamming_distances(codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return np.unpackbits(codes[pairs[:, 0]] ^ codes[pairs[:, 1]], axis=1).sum(axis=1)


def fpr95_percent(distances: np.ndarray, matching: np.ndarray) -> float:
    """The non-matching pairs that pass the threshold which 95% of the matching ones pass.

    Hamming distances tie, so it is interpolated along the ROC curve.
    """
    thresholds = np.append(-1, np.unique(distances))
    recall, false = (
        np.searchsorted(np.sort(distances[kind]), thresholds, "right") / kind.sum()
        for kind in (matching, ~matching)
    )
    return 100 * float(np.interp(_RECALL, recall, false))
