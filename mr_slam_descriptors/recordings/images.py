"""Reads image files into arrays."""

import struct
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.recordings.bit_depth import BitDepth, sample_bits

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")

# Pillow reports damage to the pixels or to the EXIF block in all of these ways.
_DAMAGE = (SyntaxError, TypeError, ValueError, struct.error, Image.DecompressionBombError)


def read_grey(path: Path, upright: bool = False) -> np.ndarray:
    """Read an image as grey, (H, W) uint8. With `upright`, rotate it as its EXIF data says."""
    return _to_8_bits(decode_grey(path, str(path), upright), path)


def read_rgb(path: Path) -> np.ndarray:
    """Read an image as colour, (H, W, 3) uint8, rotated as its EXIF data says."""
    image = _to_8_bits(_decode(path, str(path), "RGB", upright=True), path)
    return image if image.ndim == 3 else np.dstack([image, image, image])


def _to_8_bits(image: np.ndarray, path: Path) -> np.ndarray:
    """Scale an image to 8 bits. The 16-bit images of one folder share one camera's gain."""
    if image.dtype == np.uint8:
        return image
    return BitDepth(sampled=_folder_bits(path.absolute().parent, path.suffix)).to_8_bits(image)


@lru_cache(maxsize=1024)
def _folder_bits(folder: Path, suffix: str) -> int | None:
    """Return how many bits the images in a folder fill, or None if they have 8."""
    paths = sorted(path for path in folder.iterdir() if path.suffix == suffix)
    return sample_bits((partial(decode_grey, path, str(path)) for path in paths), len(paths))


def decode_grey(file: Path | IO[bytes], source: str, upright: bool = False) -> np.ndarray:
    """Decode a grey or colour image file to a grey (H, W) array of 8 or 16 bits."""
    return _decode(file, source, "L", upright)


def _decode(file: Path | IO[bytes], source: str, mode: str, upright: bool) -> np.ndarray:
    """Decode an image file to one of Pillow's modes. A 16-bit grey image stays as it is."""
    with as_input_error(f"{source}: unreadable image", *_DAMAGE), Image.open(file) as image:
        if upright:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F":
            raise InputError(f"{source}: the pixels are floating-point; save them in 8 or 16 bits")
        if image.mode.startswith("I"):  # Pillow's modes for grey of more than 8 bits
            return np.asarray(image).astype(np.uint16)
        return np.asarray(image if image.mode == mode else image.convert(mode))
