import cv2
import numpy as np
import pytest


@pytest.fixture
def texture():
    """Makes a different square image of smooth blobs at each call."""
    rng = np.random.default_rng(0)

    def make(side_px):
        coarse = rng.integers(256, size=(side_px // 8, side_px // 8), dtype=np.uint8)
        return cv2.resize(coarse, (side_px, side_px), interpolation=cv2.INTER_CUBIC)

    return make
