"""Measures an IMU's white noise while it is in use, with its vibration.

Calibration files are often wrong by a factor of ten either way, and none knows of the robot's
vibration. The samples' spectrum bounds the noise from above, but it cannot tell aliased vibration
from real motion. The filter's corrections can: they are as large as it expects only if its noise
is right.
"""

import numpy as np
from scipy.integrate import cumulative_trapezoid

from mr_slam_descriptors.sensors.rig import ImuNoise

# A file's values are only believed within these bounds. The accelerometer's least white noise is
# well above a data sheet's, for all that the model of the IMU leaves out.
_LEAST_HINT = np.array([1.7e-4, 8e-3, 1e-5, 2e-3])
_MOST_HINT = np.array([3e-4, 8e-3, 5e-5, 4e-3])
# The spectrum is taken above most of a robot's motion, and below an IMU's own low-pass filter.
_SPECTRUM_STEP_S, _SPECTRUM_BAND_HZ = 0.02, (5.0, 20.0)
_BOUND_MARGIN = 1.1  # for the scatter of a short spectrum
# A drone's real shaking gives its accelerometer this density in that band. Only what is beyond it
# is sure to be noise.
_REAL_SHAKING = 0.045
_RATE_SPAN_S = 0.015  # about the time that an angular rate is averaged over
# Corrections are summed over about five updates. Those that noise in the images causes cancel out.
_MEMORY = 0.8
# A density stays as it is if the corrections have this many times their expected variance. It is
# above one, because the images' errors are not as independent as the filter assumes.
_USUAL_RATIO = 2.0
# The logarithm of a density changes by this much for each unit of excess. A higher rate follows
# motors that start sooner, but jitters more.
_RATE, _MAX_EXCESS = 0.03, 6.0


def hinted_noise(stated: ImuNoise) -> ImuNoise:
    """Return the noise to assume until it has been measured, given what the calibration states."""
    return ImuNoise(*stated.as_array().clip(_LEAST_HINT, _MOST_HINT).tolist())


def spectral_densities(samples: np.ndarray) -> np.ndarray:
    """Return the white noise of the gyroscope and the accelerometer that a spectrum allows.

    `samples` are rows as `SampleBuffer.between` gives them, over at least a third of a second.
    """
    times_s = samples[:, 0]
    integrals = cumulative_trapezoid(samples[:, 1:], times_s, axis=0, initial=0)
    grid_s = np.arange(times_s[0], times_s[-1], _SPECTRUM_STEP_S)
    steps = np.diff([np.interp(grid_s, times_s, axis) for axis in integrals.T]) / _SPECTRUM_STEP_S
    taper = np.hanning(steps.shape[1])
    spectrum = np.fft.rfft(taper * (steps - steps.mean(axis=1, keepdims=True)))
    frequencies_hz = np.fft.rfftfreq(len(taper), _SPECTRUM_STEP_S)
    in_band = (frequencies_hz >= _SPECTRUM_BAND_HZ[0]) & (frequencies_hz <= _SPECTRUM_BAND_HZ[1])
    power = np.abs(spectrum[:, in_band]) ** 2 * _SPECTRUM_STEP_S / np.square(taper).sum()
    return np.sqrt(np.median(power.reshape(2, -1), axis=1) / np.log(2))  # were it white


class NoiseEstimator:
    """Adapts the two white noise densities to the filter's corrections of rotation and velocity."""

    def __init__(self, hint: ImuNoise, samples: np.ndarray) -> None:
        """Start from the spectrum of some samples."""
        self._hint = hint.as_array()
        self._sums, self._variances = np.zeros((2, 3)), np.zeros(2)
        self.spectral = spectral_densities(samples)
        self.noise = self._at_least_hint(self._beyond_shaking())

    @property
    def lasting_noise(self) -> ImuNoise:
        """The part of the noise that adds up between keyframes, where real shaking cancels out."""
        return self._at_least_hint(np.minimum(self.noise.as_array()[:2], self._beyond_shaking()))

    @property
    def rate_variance(self) -> float:
        """The variance of an angular rate at one frame. What shakes faster counts as noise."""
        return max(self.spectral[0], self._hint[0]) ** 2 / _RATE_SPAN_S

    def add_samples(self, samples: np.ndarray) -> None:
        """Update the bound from the spectrum. Without it, a wrong scale could pass for noise."""
        self.spectral = (self.spectral + spectral_densities(samples)) / 2

    def add_corrections(self, corrections: np.ndarray, variances: np.ndarray) -> None:
        """Take one update's corrections (2, 3), and the sum of the variances expected of each."""
        self._sums = _MEMORY * self._sums + corrections
        self._variances = _MEMORY**2 * self._variances + variances
        ratios = np.square(self._sums).sum(axis=1) / np.maximum(self._variances, 1e-18)
        excess = np.minimum(ratios / _USUAL_RATIO - 1, _MAX_EXCESS)
        densities = self.noise.as_array()[:2] * np.exp(_RATE * excess)
        self.noise = self._at_least_hint(np.minimum(densities, _BOUND_MARGIN * self.spectral))

    def _beyond_shaking(self) -> np.ndarray:
        return self.spectral * (1 - _REAL_SHAKING / max(self.spectral[1], _REAL_SHAKING))

    def _at_least_hint(self, densities: np.ndarray) -> ImuNoise:
        return ImuNoise(*np.maximum(densities, self._hint[:2]).tolist(), *self._hint[2:].tolist())
