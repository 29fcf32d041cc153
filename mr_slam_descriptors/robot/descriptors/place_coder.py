"""Runs an exported place model, which gives a binary global descriptor of a whole image."""

import re
from pathlib import Path

import cv2
import numpy as np

from mr_slam_descriptors.protocol.records import PLACE_BITS, PLACE_SPACE_BYTES
from mr_slam_descriptors.robot.descriptors.network import Network


class PlaceCoder:
    """Computes place codes with a model that `mr-slam place export` has written."""

    def __init__(self, path: Path) -> None:
        self._network = network = Network(path)
        space, sides = network.metadata.get("place_space", ""), network.shapes[0][2:]
        fits = network.shapes == [["N", 3, *sides], ["N", PLACE_BITS]] and len(sides) == 2
        has_space_id = re.fullmatch(f"[0-9a-f]{{{2 * PLACE_SPACE_BYTES}}}", space)
        expected = f"(N, 3, H, W) to (N, {PLACE_BITS}), as `mr-slam place export` writes it"
        network.require(fits and bool(has_space_id) and "N" not in sides, expected)
        self._space, self._size = bytes.fromhex(space), (int(sides[1]), int(sides[0]))

    def code(self, image: np.ndarray) -> bytes:
        """Return a grey image's code: the id of the model's embedding space, then the bits."""
        small = cv2.resize(image, self._size, interpolation=cv2.INTER_AREA).astype(np.float32)
        return self._space + self._network.packed_signs(np.stack([small] * 3)[None]).tobytes()
