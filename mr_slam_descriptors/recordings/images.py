"""Image files, as arrays."""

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
    """(H, W) uint8. `upright` obeys EXIF."""
    return _to_8_bits(decode_grey(path, str(path), upright), path)


def read_rgb(path: Path) -> np.ndarray:
    """(H, W, 3) uint8, turned upright as its EXIF says."""
    image = _to_8_bits(_decode(path, str(path), "RGB", upright=True), path)
    return image if image.ndim == 3 else np.dstack([image] * 3)


def _to_8_bits(image: np.ndarray, path: Path) -> np.ndarray:
    """The 16-bit images of one folder are taken to be one camera's, and share its gain."""
    if image.dtype == np.uint8:
        return image
    return BitDepth(sampled=_folder_bits(path.absolute().parent, path.suffix)).to_8_bits(image)


@lru_cache(maxsize=1024)
def _folder_bits(folder: Path, suffix: str) -> int | None:
    paths = sorted(path for path in folder.iterdir() if path.suffix == suffix)
    return sample_bits((partial(decode_grey, path, str(path)) for path in paths), len(paths))


def decode_grey(file: Path | IO[bytes], source: str, upright: bool = False) -> np.ndarray:
    """(H, W) of 8 or 16 bits, from a file in grey or colour."""
    return _decode(file, source, "L", upright)


def _decode(file: Path | IO[bytes], source: str, mode: str, upright: bool) -> np.ndarray:
    with as_input_error(f"{source}: unreadable image", *_DAMAGE), Image.open(file) as image:
        if upright:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F":
            raise InputError(f"{source}: the pixels are floating-point; save them in 8 or 16 bits")
        if image.mode.startswith("I"):
            return np.asarray(image).astype(np.uint16)
        return np.asarray(image if image.mode == mode else image.convert(mode))
