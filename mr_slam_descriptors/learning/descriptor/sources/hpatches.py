"""Reads an HPatches sequence (Balntas et al.): 16 columns of 65x65 patches, a point per row."""

from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.descriptor.sources.images import reduced, split_grid
from mr_slam_descriptors.learning.descriptor.sources.patch_set import PatchSet
from mr_slam_descriptors.recordings.images import read_grey

_SIDE = 65
# The reference, then five images each with easy, hard and tough geometric noise.
_COLUMNS = ["ref.png"] + [f"{noise}{image}.png" for noise in "eht" for image in range(1, 6)]


def is_hpatches(folder: Path) -> bool:
    """Return whether a folder has most of a sequence's files, so that a missing one gets named."""
    return sum((folder / name).is_file() for name in _COLUMNS) > len(_COLUMNS) / 2


def read_hpatches(folder: Path) -> PatchSet:
    columns: list[np.ndarray] = []
    for path in (folder / name for name in _COLUMNS):
        if not path.is_file():
            raise InputError(f"{path}: missing; HPatches has ref, e1-e5, h1-h5 and t1-t5.png")
        column = read_grey(path)
        height, width = column.shape
        if width != _SIDE or height % _SIDE or (columns and height != _SIDE * len(columns[0])):
            raise InputError(
                f"{path}: is {width}x{height} pixels; expected a column of {_SIDE}x{_SIDE} "
                "patches, as many as in ref.png"
            )
        columns.append(reduced(split_grid(column, _SIDE)))
    points = np.tile(np.arange(len(columns[0])), len(columns))
    return PatchSet.labelled(np.concatenate(columns), points)
