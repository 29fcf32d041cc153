"""An IMU's biases, and the errors of its scale and of its axes' alignment.

The true angular rate and specific force are `reading + G @ (reading - usual_reading) - bias`. G
acts on the difference from a usual reading, which is mostly gravity. Otherwise it would trade off
against the bias, which the server takes to change only slowly.
"""

from dataclasses import dataclass, field

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel

# These are the rows and columns of G (6, 6) that are estimated. The gyroscope's block is upper
# triangular, so its axes define the IMU's frame.
GAIN_ENTRIES = np.vstack([np.transpose(np.triu_indices(3)), 3 + np.argwhere(np.ones((3, 3)))])


@dataclass(frozen=True)
class ImuIntrinsics:
    # These are the gyroscope's and the accelerometer's biases (6), and then the entries of G.
    terms: np.ndarray = field(default_factory=lambda: np.zeros(6 + len(GAIN_ENTRIES)))
    usual_reading: np.ndarray = field(default_factory=lambda: np.zeros(6))

    @property
    def bias(self) -> np.ndarray:
        return self.terms[:6]

    @property
    def gain_error(self) -> np.ndarray:
        """The matrix G (6, 6)."""
        G = np.zeros((6, 6))
        G[*GAIN_ENTRIES.T] = self.terms[6:]
        return G

    def corrected(self, error: np.ndarray) -> "ImuIntrinsics":
        """Return these intrinsics with an error added to their terms."""
        return ImuIntrinsics(self.terms + error, self.usual_reading)

    def apply(self, reading: np.ndarray) -> np.ndarray:
        """Return the angular rate and the specific force (6,) that a reading stands for."""
        true = np.empty(6)
        correct_reading(self.terms, self.usual_reading, reading, true)
        return true


@kernel("void(f8[::1], f8[::1], f8[:], f8[::1])")
def correct_reading(
    terms: np.ndarray, usual_reading: np.ndarray, reading: np.ndarray, true: np.ndarray
) -> None:
    """Write the angular rate and the specific force that a reading stands for into `true`."""
    for i in range(6):
        true[i] = reading[i] - terms[i]
    for term, (row, source) in enumerate(GAIN_ENTRIES):
        true[row] += terms[6 + term] * (reading[source] - usual_reading[source])
