"""The error of a camera's calibration, which the filter estimates as a correction to bearings.

It has eight terms: the rotation of the extrinsics (3), and then the intrinsics, which are the
focal length (1), radial distortion (2) and the principal point (2). They act on unit bearings, so
they serve every lens model.
"""

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel_part
from mr_slam_descriptors.numerics.vectors import Vector, cross, norm, plus, scaled, store, vector

# Wider priors mend a worse calibration, but let the terms absorb more of the motion at the start.
PRIOR_SIGMAS = np.array([0.005, 0.005, 0.005, 0.003, 0.01, 0.02, 0.003, 0.003])
CALIBRATION_TERMS = len(PRIOR_SIGMAS)


@kernel_part
def corrected_bearing(bearing: Vector, terms: np.ndarray) -> Vector:
    """Return the unit bearing with the calibration's error taken out."""
    x, y, _ = bearing
    r2 = x * x + y * y
    zoom = terms[3] + r2 * (terms[4] + r2 * terms[5])
    ray = plus(bearing, cross(vector(terms), bearing), 1.0)
    ray = plus(ray, (zoom * x + terms[6], zoom * y + terms[7], 0.0), 1.0)
    return scaled(ray, 1 / norm(ray))


@kernel_part
def write_calibration_jacobian(bearing: Vector, axis: Vector, jacobian: np.ndarray) -> None:
    """Write the derivative by each term of the corrected bearing's component along `axis`.

    The axis must be perpendicular to the bearing. The derivative is taken where all terms are zero.
    """
    x, y, _ = bearing
    r2, outwards = x * x + y * y, x * axis[0] + y * axis[1]
    store(jacobian, cross(bearing, axis))
    jacobian[3], jacobian[4], jacobian[5] = outwards, r2 * outwards, r2 * r2 * outwards
    jacobian[6], jacobian[7] = axis[0], axis[1]
