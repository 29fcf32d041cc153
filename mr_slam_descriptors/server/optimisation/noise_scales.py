"""Estimates a session's true noise from the residuals that bundle adjustment leaves.

The noise that a robot states is cautious, as it has to serve the worst sensors. This only ever
lowers it, which is a simple form of variance component estimation.
"""

from typing import NamedTuple

import numpy as np

_LEAST_FACTORS = 20  # of one session, for a mean that can be believed


class NoiseModel(NamedTuple):
    """How one kind of factor's noise is estimated."""

    least_scale: float  # the noise is never taken to be less than this share of the stated one
    typical_chi2: float  # of a fitted factor whose noise is right


# The robot inflates its accelerometer's noise fourfold, for vibration. A ground robot has little,
# and its scale is found several times better without that margin. The chi2 is from simulation.
ACCELEROMETER = NoiseModel(least_scale=0.25, typical_chi2=0.6)
# A robot's own odometry may be anything from wheels to a good lidar odometry.
OWN_ODOMETRY = NoiseModel(least_scale=0.3, typical_chi2=2.5)


def rescale_noise(
    model: NoiseModel, scales: np.ndarray, sessions: np.ndarray, residuals: np.ndarray
) -> None:
    """Update the sessions' `scales` in place, from whitened residuals and the session of each."""
    counts = np.bincount(sessions, minlength=len(scales))
    totals = np.bincount(sessions, np.square(residuals).sum(axis=1), len(scales))
    known = counts >= _LEAST_FACTORS
    ratios = np.sqrt(totals[known] / counts[known] / model.typical_chi2)
    scales[known] = (scales[known] * ratios).clip(model.least_scale, 1.0)
