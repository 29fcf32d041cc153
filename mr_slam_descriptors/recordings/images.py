"""Image files as grey levels."""

import struct
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mr_slam_descriptors.errors import blaming


def read_grey(path: Path, upright: bool = False) -> np.ndarray:
    """(H, W) uint8, from a file in grey or colour, of 8 or a full 16 bits. `upright` obeys EXIF."""
    # Pillow reports damage to the pixels or to the EXIF block in all of these ways.
    damage = (SyntaxError, TypeError, ValueError, struct.error, Image.DecompressionBombError)
    with blaming(f"{path}: unreadable image", *damage), Image.open(path) as file:
        if upright:
            ImageOps.exif_transpose(file, in_place=True)
        if file.mode.startswith("I"):
            return (np.asarray(file) >> 8).astype(np.uint8)
        return np.asarray(file.convert("L"))
