"""The residual lens error that bundle adjustment estimates for each session.

Bearings arrive undistorted by the robot's calibration. What that misses is a linear correction
with six terms: the two focal lengths, the principal point, and two radial coefficients.
"""

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.vectors import Vector, dot, norm, plus, scaled, store, vector

TERMS = 6
# A fisheye's rays leave the pinhole's plane, so the correction stops growing at 65 degrees.
_LEAST_FORWARD = 0.42


@kernel_part
def lens_derivative(bearing: Vector, term: int) -> Vector:
    """Return how a unit bearing changes with one term of the lens error."""
    forward = max(bearing[2], _LEAST_FORWARD)
    x, y = bearing[0] / forward, bearing[1] / forward
    r2 = x * x + y * y
    dx = (x, 0.0, 1.0, 0.0, x * r2, x * r2 * r2)[term]
    dy = (0.0, y, 0.0, 1.0, y * r2, y * r2 * r2)[term]
    shift = (forward * dx, forward * dy, 0.0)
    return plus(shift, bearing, -dot(shift, bearing))


@kernel_part
def correct_bearing(bearing: Vector, expected: Vector, lens_error: np.ndarray) -> Vector:
    """Correct a measured bearing by the lens error in the `expected` direction.

    A fit must not take the error in the measured direction. It could then lower its cost by
    squeezing the measurements together, noise and all.
    """
    corrected = scaled(bearing, 1.0)  # in double precision
    for term in range(TERMS):
        corrected = plus(corrected, lens_derivative(expected, term), lens_error[term])
    return scaled(corrected, 1 / norm(corrected))


@kernel("f8[:, ::1](f8[:, :], f8[:])")
def correct_bearings(bearings: np.ndarray, lens_error: np.ndarray) -> np.ndarray:
    """Correct measured bearings (N, 3) by the lens error in their own directions."""
    corrected = np.empty((len(bearings), 3))
    for i in range(len(bearings)):
        store(corrected[i], correct_bearing(vector(bearings[i]), vector(bearings[i]), lens_error))
    return corrected
