"""The exponential and the logarithm of rotations.

The server calls them on a few rotations at a time, where SciPy's overhead would dominate.
"""

import math

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel
from mr_slam_descriptors.numerics.vectors import norm, scaled, store, turn, unit_axis, vector


def exp_so3(rotation_vectors: np.ndarray) -> np.ndarray:
    """Turn rotation vectors (..., 3) into matrices (..., 3, 3)."""
    flat = np.array(rotation_vectors, float).reshape(-1, 3)
    return _exp(flat).reshape(*rotation_vectors.shape, 3)


def log_so3(R: np.ndarray) -> np.ndarray:
    """Turn rotation matrices (..., 3, 3) into vectors (..., 3), of length pi at most."""
    return _log(np.array(R, float).reshape(-1, 3, 3)).reshape(R.shape[:-1])


@kernel("f8[:, :, ::1](f8[:, :])")
def _exp(rotation_vectors: np.ndarray) -> np.ndarray:
    R = np.empty((len(rotation_vectors), 3, 3))
    for i in range(len(R)):
        for k in range(3):
            store(R[i, :, k], turn(vector(rotation_vectors[i]), unit_axis(k)))
    return R


@kernel("f8[:, ::1](f8[:, :, :])")
def _log(matrices: np.ndarray) -> np.ndarray:
    """Go by way of the quaternion, starting from its largest part (Shepperd's method)."""
    vectors, q = np.empty((len(matrices), 3)), np.empty(3)
    for n, R in enumerate(matrices):
        trace, i = R[0, 0] + R[1, 1] + R[2, 2], 0
        for k in (1, 2):
            if R[k, k] > R[i, i]:
                i = k
        if trace > R[i, i]:
            store(q, (R[2, 1] - R[1, 2], R[0, 2] - R[2, 0], R[1, 0] - R[0, 1]))
            w = 1 + trace
        else:
            j, k = (i + 1) % 3, (i + 2) % 3
            q[i], q[j], q[k] = 1 - trace + 2 * R[i, i], R[j, i] + R[i, j], R[k, i] + R[i, k]
            w = R[k, j] - R[j, k]
        length = max(norm(vector(q)), 1e-300)
        angle = math.copysign(2 * math.atan2(length, abs(w)), w)
        store(vectors[n], scaled(vector(q), angle / length))
    return vectors
