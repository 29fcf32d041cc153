"""The error of a camera's calibration, which the filter estimates as a correction to bearings.

It has nine terms: the rotation of the extrinsics (3), the focal length (1), radial distortion (2),
the principal point (2), and a rolling shutter's readout time (1). They act on unit bearings, so
they serve every lens model.

An observation is a bearing (3), and then its derivative by the readout time (3). That derivative
covers the camera's rotation. Its translation changes slowly, and so mostly shears the scene.
"""

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel_part
from mr_slam_descriptors.numerics.vectors import (
    Vector,
    cross,
    dot,
    norm,
    plus,
    scaled,
    store,
    vector,
)
from mr_slam_descriptors.robot.odometry.priors import Group

EXTRINSICS, FOCAL_LENGTH, READOUT = slice(0, 3), slice(3, 4), 8
CALIBRATION_TERMS = 9
# Wider priors mend a worse calibration, but let the terms absorb more of the motion at the start.
PRIORS = (
    Group(EXTRINSICS, 0.005, 0.05),
    Group(FOCAL_LENGTH, 0.003, 0.03),
    Group(slice(4, 5), 0.01, 0.01),
    Group(slice(5, 6), 0.02, 0.02),
    Group(slice(6, 8), 0.003, 0.003),
    Group(slice(READOUT, READOUT + 1), 0.002, 0.03),
)


@kernel_part
def corrected_bearing(observation: np.ndarray, terms: np.ndarray) -> Vector:
    """Return the unit bearing with the calibration's error taken out."""
    bearing = plus(vector(observation), vector(observation[3:]), terms[READOUT])
    x, y, _ = bearing
    r2 = x * x + y * y
    zoom = terms[3] + r2 * (terms[4] + r2 * terms[5])
    ray = plus(bearing, cross(vector(terms), bearing), 1.0)
    ray = plus(ray, (zoom * x + terms[6], zoom * y + terms[7], 0.0), 1.0)
    return scaled(ray, 1 / norm(ray))


@kernel_part
def write_calibration_jacobian(
    bearing: Vector, observation: np.ndarray, axis: Vector, jacobian: np.ndarray
) -> None:
    """Write the derivative by each term of the corrected bearing's component along `axis`.

    The axis must be perpendicular to the bearing. The derivative is taken where all terms are zero.
    """
    x, y, _ = bearing
    r2, outwards = x * x + y * y, x * axis[0] + y * axis[1]
    store(jacobian, cross(bearing, axis))
    jacobian[3], jacobian[4], jacobian[5] = outwards, r2 * outwards, r2 * r2 * outwards
    jacobian[6], jacobian[7] = axis[0], axis[1]
    jacobian[READOUT] = dot(vector(observation[3:]), axis)
