"""Finding and reading the images of a training folder."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from mr_slam_descriptors.errors import InputError

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")


def find_images(folder: Path) -> list[Path]:
    """Every image at any depth, sorted so that a seed means the same on every file system."""
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)


def read_grey(path: Path) -> NDArray[np.uint8]:
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    if image is None:
        raise InputError(f"{path}: not a readable image; replace it or remove it")
    return np.asarray(image, np.uint8)
