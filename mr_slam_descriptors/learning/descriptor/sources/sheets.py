"""Reads unlabelled sheets of 32x32 patches, in which the views of a point follow each other."""

from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.descriptor.sources.images import split_grid, unit_sift
from mr_slam_descriptors.learning.descriptor.sources.patch_set import PatchSet
from mr_slam_descriptors.recordings.images import read_grey
from mr_slam_descriptors.robot.descriptors.patches import SIDE

# Neighbours whose SIFT descriptors have a lower cosine are taken to show different points.
_SAME_POINT_COSINE = 0.75


def read_sheet(path: Path) -> PatchSet:
    sheet = read_grey(path)
    height, width = sheet.shape
    if height % SIDE or width % SIDE:
        raise InputError(
            f"{path}: {width}x{height} pixels is not a grid of {SIDE}x{SIDE} patches; "
            "if it is a photograph, give it a name that does not start with 'sheet'"
        )
    patches, centre = split_grid(sheet, SIDE), np.full((1, 2), (SIDE - 1) / 2)
    sift = np.concatenate([unit_sift(patch, centre, SIDE) for patch in patches])
    new_point = (sift[1:] * sift[:-1]).sum(axis=1) < _SAME_POINT_COSINE
    return PatchSet.labelled(patches, np.cumsum([False, *new_point]))
