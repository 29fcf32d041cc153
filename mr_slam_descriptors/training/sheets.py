"""Matching pairs from unlabelled sheets of patches, in which views of a point follow each other."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.training.images import read_grey
from mr_slam_descriptors.training.student import PATCH_PX

# Neighbours whose SIFT descriptors have a lower cosine are taken to show different points.
SAME_POINT_COSINE = 0.75
# A missed boundary joins two points, and the farther apart a pair, the likelier it spans one.
MAX_GAP = 4


def sheet_pairs(path: Path) -> NDArray[np.uint8]:
    """Pairs (N, 2, 32, 32) of patches that lie close together in one run of similar patches."""
    patches = _read_patches(path)
    sift = _describe(patches)
    new_point = (sift[1:] * sift[:-1]).sum(axis=1) < SAME_POINT_COSINE
    point = np.concatenate([[0], np.cumsum(new_point)])
    pairs = [
        np.flatnonzero(point[gap:] == point[:-gap])[:, None] + [0, gap]
        for gap in range(1, MAX_GAP + 1)
    ]
    return np.asarray(patches[np.concatenate(pairs)])


def _read_patches(path: Path) -> NDArray[np.uint8]:
    sheet = read_grey(path)
    height, width = sheet.shape
    if height % PATCH_PX or width % PATCH_PX:
        raise InputError(
            f"{path}: {width}x{height} pixels is not a grid of {PATCH_PX}x{PATCH_PX} patches; "
            "move photographs to photos/"
        )
    grid = sheet.reshape(-1, PATCH_PX, width // PATCH_PX, PATCH_PX)
    return grid.swapaxes(1, 2).reshape(-1, PATCH_PX, PATCH_PX)


def _describe(patches: NDArray[np.uint8]) -> NDArray[np.float32]:
    sift = cv2.SIFT.create()
    centre = (PATCH_PX - 1) / 2
    # SIFT's window is six times the size of its keypoint.
    whole_patch = [cv2.KeyPoint(centre, centre, PATCH_PX / 6, 0)]
    values = np.concatenate([sift.compute(patch, whole_patch)[1] for patch in patches])
    return np.asarray(values / np.linalg.norm(values, axis=1, keepdims=True).clip(1), np.float32)
