"""Relates the camera's stamps to the IMU's clock."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from mr_slam_descriptors.robot.odometry.priors import Group

# The terms are the time offset in s, its drift in s/s, and the share of the stamps' jitter that is
# real. That share is 0 for a steady camera that is stamped on arrival, and 1 for one whose frames
# really come at uneven times.
OFFSET, DRIFT, REAL_JITTER = range(3)
SIZE = 3
# Wider priors find a larger time offset and drift, but leave the first clones less certain.
PRIORS = (
    Group(slice(OFFSET, OFFSET + 1), 0.01, 0.05),
    Group(slice(DRIFT, DRIFT + 1), 2e-4, 2e-3),
    Group(slice(REAL_JITTER, REAL_JITTER + 1), 0.7, 0.7),
)
_NEGLIGIBLE_JITTER_NS = 100_000  # a good camera's stamps stay exactly as they are
# The fit that smooths the stamps moves by about this share of each frame's jitter.
_FIT_GAIN = 0.1
# The random walks of the offset and of its drift, per sqrt(s). Faster ones follow a clock that is
# being slewed better, but forget what the earlier motion has shown.
_OFFSET_WALK, _DRIFT_WALK = 2e-5, 5e-6


class Stamped(Protocol):
    """A frame, before or after tracking."""

    @property
    def stamp_ns(self) -> int: ...

    @property
    def jitter_ns(self) -> int: ...


@dataclass(frozen=True)
class CameraClock:
    """An estimate of the terms that take a frame's stamp to its time."""

    terms: np.ndarray = field(default_factory=lambda: np.zeros(SIZE))

    def imu_time_ns(self, frame: Stamped) -> int:
        """Return the time at which a frame was taken, on the IMU's clock."""
        return self.steady_stamp_ns(frame) + round(1e9 * self.terms[OFFSET])

    def steady_stamp_ns(self, frame: Stamped) -> int:
        """Return the time at which a frame was taken, on the camera's clock."""
        if abs(frame.jitter_ns) < _NEGLIGIBLE_JITTER_NS:
            return frame.stamp_ns
        return frame.stamp_ns - round((1 - self.terms[REAL_JITTER]) * frame.jitter_ns)

    def corrected(self, error: np.ndarray) -> "CameraClock":
        return CameraClock(self.terms + error)


def time_jacobian(frame: Stamped) -> np.ndarray:
    """Return the derivative of a frame's time by the clock's terms."""
    return np.array([1.0, 0.0, frame.jitter_ns * 1e-9])


def transition(elapsed_s: float, frame: Stamped) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms' transition matrix up to a frame, and their process noise."""
    offset_variance = _OFFSET_WALK**2 * elapsed_s + (_FIT_GAIN * frame.jitter_ns * 1e-9) ** 2
    matrix, noise = np.eye(SIZE), np.zeros((SIZE, SIZE))
    matrix[OFFSET, DRIFT] = elapsed_s
    noise[OFFSET, OFFSET], noise[DRIFT, DRIFT] = offset_variance, _DRIFT_WALK**2 * elapsed_s
    return matrix, noise
