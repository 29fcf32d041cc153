"""The layout of a training folder, and the pairs that it gives."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.training.images import find_images
from mr_slam_descriptors.training.photos import photo_pairs
from mr_slam_descriptors.training.sheets import sheet_pairs

LAYOUT = "photographs in photos/ or multiview/, or sheets of 32x32 patches in notredame/"


def load_pairs(data: Path, rng: np.random.Generator) -> NDArray[np.uint8]:
    """All matching pairs (N, 2, 32, 32) from whichever folders of the layout are present."""
    if not data.is_dir():
        raise InputError(f"{data}: not a folder; give one with {LAYOUT}")
    sheets = find_images(data / "notredame")
    photos = find_images(data / "photos") + find_images(data / "multiview")
    if not sheets and not photos:
        raise InputError(f"{data}: found no training images; give a folder with {LAYOUT}")
    return np.concatenate(
        [sheet_pairs(path) for path in sheets] + [photo_pairs(path, rng) for path in photos]
    )
