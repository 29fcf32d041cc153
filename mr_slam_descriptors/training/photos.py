"""Matching pairs from a photograph: its corners, as two robots might have cut them."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from mr_slam_descriptors.training.images import read_grey
from mr_slam_descriptors.training.student import PATCH_PX

CORNERS = 600
PAIRS_PER_CORNER = 3
SIDE_PX = (28, 80)

# Standard deviations for one view. The two views of a pair differ by 1.4 times as much.
ROLL_RAD = 0.05
LOG_SCALE = 0.1
LOG_ASPECT = 0.11
# Walking round a surface slants its horizontal lines, while gravity keeps its vertical ones.
SHEAR = (0.08, 0.17)
SHIFT_PATCH_PX = 0.8

# Corners often lie on the outline of an object, whose background slides as the viewpoint moves.
PARALLAX_SHARE = 0.4
PARALLAX_PATCH_PX = (4.0, 1.5)

MAX_BLUR_PATCH_PX = 1.2


def photo_pairs(path: Path, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Pairs (N, 2, 32, 32), none if the photograph has no corners."""
    photo = read_grey(path)
    found = cv2.goodFeaturesToTrack(photo, CORNERS, qualityLevel=0.005, minDistance=10)
    corners = np.empty((0, 2)) if found is None else found[:, 0]
    pairs = [_pair(photo, xy, rng) for xy in np.repeat(corners, PAIRS_PER_CORNER, axis=0)]
    return np.array(pairs, np.uint8).reshape(-1, 2, PATCH_PX, PATCH_PX)


def _pair(
    photo: NDArray[np.uint8], corner: NDArray[np.float64], rng: np.random.Generator
) -> list[NDArray[np.uint8]]:
    scale = np.exp(rng.uniform(*np.log(SIDE_PX))) / PATCH_PX
    background = _background(rng) if rng.random() < PARALLAX_SHARE else None
    views = []
    for _ in range(2):
        linear = scale * _viewpoint(rng)
        centre = corner + scale * rng.normal(0, SHIFT_PATCH_PX, 2)
        view = _cut(photo, centre, linear)
        if background is not None:
            slid = _cut(photo, centre + scale * rng.normal(0, PARALLAX_PATCH_PX), linear)
            view = np.where(background, slid, view)
        blur_x, blur_y = 0.1 + MAX_BLUR_PATCH_PX * rng.random(2) ** 2
        views.append(np.asarray(cv2.GaussianBlur(view, (7, 7), blur_x, sigmaY=blur_y), np.uint8))
    return views


def _viewpoint(rng: np.random.Generator) -> NDArray[np.float64]:
    roll, scale, aspect, shear_x, shear_y = rng.normal(0, (ROLL_RAD, LOG_SCALE, LOG_ASPECT, *SHEAR))
    return np.array(
        [[np.exp(scale + aspect), shear_x - roll], [shear_y + roll, np.exp(scale - aspect / 2)]]
    )


def _background(rng: np.random.Generator) -> NDArray[np.bool_]:
    """The pixels beyond a random line that passes near the centre of the patch."""
    angle = rng.uniform(0, 2 * np.pi)
    offsets = np.arange(PATCH_PX) - (PATCH_PX - 1) / 2
    along_normal = np.cos(angle) * offsets + np.sin(angle) * offsets[:, None]
    return np.asarray(along_normal > rng.uniform(1, PATCH_PX / 4))


def _cut(
    photo: NDArray[np.uint8], centre: NDArray[np.float64], linear: NDArray[np.float64]
) -> NDArray[np.uint8]:
    """`linear` maps patch pixels to the photo's. Sampling twice as finely avoids aliasing."""
    side = 2 * PATCH_PX
    to_photo = np.column_stack([linear / 2, centre - linear.sum(axis=1) * (side - 1) / 4])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    fine = cv2.warpAffine(photo, to_photo, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(cv2.resize(fine, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
