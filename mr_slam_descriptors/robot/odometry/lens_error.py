"""What a camera's calibration misses, as a small correction to every bearing.

Its terms are a rotation of the camera on its mount (3), a zoom and two orders of radial
distortion (3), and a shift of the centre (2). None depends on the lens model.
"""

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel_part
from mr_slam_descriptors.numerics.vectors import Vector, cross, norm, plus, scaled, store, vector

PRIOR = np.array([0.005, 0.005, 0.005, 0.003, 0.01, 0.02, 0.003, 0.003])  # deviations
SIZE = len(PRIOR)


@kernel_part
def corrected(bearing: Vector, terms: np.ndarray) -> Vector:
    x, y, _ = bearing
    r2 = x * x + y * y
    zoom = terms[3] + r2 * (terms[4] + r2 * terms[5])
    ray = plus(bearing, cross(vector(terms), bearing), 1.0)
    ray = plus(ray, (zoom * x + terms[6], zoom * y + terms[7], 0.0), 1.0)
    return scaled(ray, 1 / norm(ray))


@kernel_part
def write_slopes(bearing: Vector, axis: Vector, slopes: np.ndarray) -> None:
    """How far each term moves the bearing along `axis`, which is perpendicular to it."""
    x, y, _ = bearing
    r2, outwards = x * x + y * y, x * axis[0] + y * axis[1]
    store(slopes, cross(bearing, axis))
    slopes[3], slopes[4], slopes[5] = outwards, r2 * outwards, r2 * r2 * outwards
    slopes[6], slopes[7] = axis[0], axis[1]
