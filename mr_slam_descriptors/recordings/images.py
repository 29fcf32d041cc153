"""Image files as grey levels."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mr_slam_descriptors.errors import blaming


def read_grey(path: Path, upright: bool = False) -> np.ndarray:
    """(H, W) uint8, from a file of any depth and colour. `upright` obeys its EXIF orientation."""
    # Pillow reports some kinds of damage to a PNG as SyntaxError or ValueError.
    damage = (SyntaxError, ValueError, Image.DecompressionBombError)
    with blaming(f"{path}: unreadable image", *damage), Image.open(path) as file:
        if upright:
            ImageOps.exif_transpose(file, in_place=True)
        if file.mode.startswith("I"):
            return (np.asarray(file) >> 8).astype(np.uint8)
        return np.asarray(file.convert("L"))
