"""The Kalman update of a covariance, by measurements that are given in information form.

The result is (P^-1 + information)^-1, but cloning makes P singular, so P is never inverted.
"""

import numpy as np
from scipy.linalg import blas, lapack

_RANK_TOLERANCE = 1e-12  # of information that is scaled to a diagonal of ones


def with_measurements(P: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Return the covariance after measurements with this positive semi-definite information.

    It is first factored into as few rows H as its rank allows, which is about half its size.
    """
    measured = np.flatnonzero(information.diagonal() > 0)
    if not len(measured):
        return P.copy()
    scales = np.sqrt(information.diagonal()[measured])
    scaled = information.take(measured, axis=0).take(measured, axis=1) / scales / scales[:, None]
    factor, pivots, rank, _ = lapack.dpstrf(scaled.T, _RANK_TOLERANCE, lower=1, overwrite_a=1)
    H, rows = np.triu(factor.T[:rank]) * scales[pivots - 1], measured[pivots - 1]
    HP = H @ P[rows]
    S = HP[:, rows] @ H.T
    S.flat[:: rank + 1] += 1
    root, failed = lapack.dpotrf(S.T, lower=1, clean=0, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("the covariance is not positive definite")
    gain = blas.dtrsm(1.0, root, HP.T, side=1, lower=1, trans_a=1, overwrite_b=1)
    return P - gain @ gain.T


def with_own_information(P: np.ndarray, rows: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Return the covariance after some rows have each gained information, or lost some."""
    system = np.eye(len(rows)) + information[:, None] * P[np.ix_(rows, rows)]
    change = P[rows].T @ np.linalg.solve(system, information[:, None] * P[rows])
    return P - (change + change.T) / 2
