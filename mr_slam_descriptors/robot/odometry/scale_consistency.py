"""Keeps an update from learning the scale from one camera's images, which cannot show it.

The images leave free the direction in which positions and velocity grow and inverse depths shrink.
That direction depends on the estimate, which has two effects on an EKF:

- Each correction turns the direction, so the next update seems to measure the scale. The filter
  then keeps an early error. So the covariance is turned with it.
- The accelerometer's noise is in both the residual and its Jacobian by the scale, which makes the
  scale grow. An iterated update would remove that bias. Its first-order effect is applied instead.

In simulation with a noise of 0.1 m/s^2/sqrt(Hz), the scale's error after 15 s was 9 +- 11% without
these, where the filter claimed 2%. With them it was 2 +- 5%, and the filter claimed 4%.
"""

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.vectors import (
    Vector,
    column,
    cross,
    dot,
    plus,
    store,
    vector,
)

_MIN_LANDMARKS = 3  # their inverse depths define the scale
# A quiet accelerometer's noise shows only over many updates, and some of it goes into the landmarks
# uncounted. So its bias is larger than the first-order one. More gain shrinks the scale of a robot
# that hardly accelerates.
_EXTRA_GAIN, _NOISY_DENSITY = 0.4, 0.05


@kernel_part
def _move(error: np.ndarray, rotation_row: int, row: int, value: Vector) -> Vector:
    """Return how an invariant error moves a position or a velocity."""
    return plus(vector(error[row:]), cross(vector(error[rotation_row:]), value), 1.0)


@kernel("void(f8[:, ::1], f8[::1], f8[::1], i8, i8, f8[:, :, ::1], f8[::1], f8[:, ::1], f8)")
def keep_scale_unobservable(
    covariance: np.ndarray,
    error: np.ndarray,
    pull: np.ndarray,
    first_pose: int,
    first_landmark: int,
    poses: np.ndarray,
    v_odom: np.ndarray,
    points: np.ndarray,
    accel_density: float,
) -> None:
    """Adjust an update's `error` and its posterior `covariance` in place.

    `pull` is the error times the inverse of the prior covariance. `poses` are those of the clones
    and then the IMU's, whose errors start at row `first_pose` and are followed by the velocity's.
    """
    if len(points) < _MIN_LANDMARKS:
        return
    depth_rows = np.arange(first_landmark + 2, len(error), 3)
    # The error of the log scale is this weighted sum of the inverse depths' errors.
    weights = points[:, 2] / np.diag(covariance)[depth_rows]
    weights /= -(weights * points[:, 2]).sum()
    with_scale = weights @ covariance[depth_rows]
    variance = (weights * with_scale[depth_rows]).sum()

    growth, chi2 = (weights * error[depth_rows]).sum(), 0.0
    for i in range(len(poses)):
        row, position = first_pose + 6 * i, column(poses[i], 3)
        move = plus(_move(error, row, row + 3, position), position, -growth)
        chi2 += dot(move, vector(pull[row + 3 :]))
    gain = 1 + _EXTRA_GAIN / (1 + (accel_density / _NOISY_DENSITY) ** 2)
    limit = variance**-0.5  # the scale moves by at most one standard deviation
    error -= min(max(gain * chi2, -limit), limit) * with_scale

    change = np.zeros(len(error))  # of the free direction
    change[depth_rows] = -error[depth_rows]
    for i in range(len(poses)):
        row = first_pose + 6 * i
        store(change[row + 3 :], _move(error, row, row + 3, column(poses[i], 3)))
    store(change[row + 6 :], _move(error, row, row + 6, vector(v_odom)))
    half = with_scale + variance / 2 * change
    for i in range(len(error)):
        for j in range(len(error)):
            covariance[i, j] += change[i] * half[j] + half[i] * change[j]
