"""The small network that turns a patch into 64 bits."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mr_slam_descriptors.protocol.records import DESCRIPTOR_BITS, DESCRIPTOR_BYTES
from mr_slam_descriptors.robot.descriptors.network import Network
from mr_slam_descriptors.robot.descriptors.patches import SIDE


class Student:
    """The distilled descriptor network. Descriptors match only if their `fingerprint`s do."""

    def __init__(self, path: Path, widths: Sequence[int] = (DESCRIPTOR_BITS,)) -> None:
        """Load the model, which must have one of `widths` as its number of outputs."""
        self._network = network = Network(path)
        self.fingerprint = int.from_bytes(hashlib.sha256(path.read_bytes()).digest()[:8], "little")
        allowed = [[["N", 1, SIDE, SIDE], ["N", width]] for width in widths]
        outputs = " or ".join(f"(N, {width})" for width in widths)
        network.require(network.shapes in allowed, f"(N, 1, {SIDE}, {SIDE}) to {outputs}")

    def describe(self, patches: np.ndarray) -> np.ndarray:
        """Return descriptors (N, 8) for float32 patches (N, 32, 32) of grey levels 0 to 255."""
        if not len(patches):
            return np.zeros((0, DESCRIPTOR_BYTES), np.uint8)
        return self._network.packed_signs(patches[:, None])
