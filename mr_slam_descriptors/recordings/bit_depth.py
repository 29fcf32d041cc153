"""Turns 16-bit images into 8 bits. Many cameras fill only the low 10, 12 or 14 bits of 16."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from mr_slam_descriptors.errors import InputError

# More samples of a recording are surer to find its brightest image, but each delays the start.
_SAMPLED_IMAGES = 32
# The gain changes by this factor between images, which is slower than automatic exposure is.
_MAX_GAIN_STEP = 1.05
# The gain falls faster than that if fewer of an image's pixels than this would stay unsaturated.
_UNSATURATED_PERCENT = 90


class BitDepth:
    """Holds the gain that scales one camera's 16-bit images to 8 bits.

    Nothing in an image says how many bits its camera fills. The calibration may state it, and a
    recording is sampled from end to end. Either gives one gain for all images. A live camera has
    only its images so far: when one shows that it has more bits, the gain falls gradually.
    """

    def __init__(self, stated: int | None = None, sampled: int | None = None) -> None:
        self._stated = stated
        self._bits = stated or sampled or 0
        self._white = float(2**self._bits) if self._bits else None  # the level that becomes 256

    def to_8_bits(self, image: np.ndarray, source: str = "") -> np.ndarray:
        """Scale a 16-bit image to 8 bits, and update the gain. An 8-bit image stays as it is."""
        if image.dtype == np.uint8:
            return image
        if not self._stated:
            self._bits = max(self._bits, _filled_bits(image))
        elif (brightest := int(image.max())) >= 2**self._stated:
            raise InputError(
                f"{source}: a pixel is {brightest}, but the calibration's bit_depth is "
                f"{self._stated}; give 16 for a camera that fills the high bits"
            )
        white = float(2**self._bits)
        if self._white and self._white < white:
            percentile = float(np.percentile(image, _UNSATURATED_PERCENT))
            white = min(white, max(self._white * _MAX_GAIN_STEP, percentile))
        self._white = white
        return np.minimum(image * np.float32(256 / white), 255).astype(np.uint8)


def sample_bits(decoders: Iterable[Callable[[], np.ndarray]], count: int) -> int | None:
    """Return how many bits a camera fills, from a sample of its `count` images.

    Return None for a camera whose images have 8 bits.
    """
    bits, stride = None, max(count // _SAMPLED_IMAGES, 1)
    for index, decode in enumerate(decoders):
        if bits and index % stride:
            continue
        with suppress(InputError):  # damage is reported when the image is played
            if (image := decode()).dtype == np.uint8:
                break
            bits = max(bits or 0, _filled_bits(image))
        if bits == 16:
            break
    return bits


def _filled_bits(image: np.ndarray) -> int:
    """Return the bits that an image's brightest pixel needs, rounded up to 8, 10, 12, 14 or 16."""
    bits = int(image.max(initial=0)).bit_length()
    return max(2 * math.ceil(bits / 2), 8)
