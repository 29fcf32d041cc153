"""Synthesises matching patches from one photograph, as robots in different places might see it.

Each corner becomes a small scene: its own surface, and up to three more that lie behind or before
it. They slide against each other as the viewpoint moves.
"""

from pathlib import Path

import cv2
import numpy as np
from scipy.stats import loguniform

from mr_slam_descriptors.learning.descriptor.sources.images import find_corners
from mr_slam_descriptors.learning.descriptor.sources.patch_set import PatchSet
from mr_slam_descriptors.numerics.pyramid import Pyramid, build_pyramid
from mr_slam_descriptors.recordings.images import read_grey
from mr_slam_descriptors.robot.descriptors.patches import SIDE, sample_patches

_VIEWS = 4  # of each scene: more give more pairs, and take memory that other scenes could have
_LONGEST_SIDE_PX = 1024  # a larger photograph is reduced, to show as much per patch as a robot's
# These two bound the scenes from one photograph. More would repeat the same texture.
_CORNERS, _SCENES_PER_CORNER = 2000, 2
_SIDE_PX = (16, 64)  # the range of a patch's side in the photograph

# Stronger distortions teach more invariance to viewpoint, at the cost of distinctiveness.
# Standard deviations for one view, in a scene of average difficulty. Lengths are in texels.
_ROLL_RAD = 0.04
_LOG_SCALE = 0.11
_LOG_ASPECT = 0.12
# Walking round a surface slants its horizontal lines, while gravity keeps its vertical ones.
_SHEAR = (0.09, 0.17)
_SHIFT = 1.0
_PARALLAX = (3.6, 1.8)  # between surfaces, in x and y: robots move sideways more than up and down
_LOG_DIFFICULTY = 0.35  # the spread of a factor on all of these, which is drawn for each scene

_LAYER_SHARES = (0.9, 0.7, 0.4)  # of the scenes have a second, a third and a fourth surface
_FOREIGN_SHARE = 0.4  # of those surfaces are taken from elsewhere in the photograph
_LOG_LIGHT = 0.5  # the spread of such a surface's brightness
_MAX_BLUR = 1.2  # the Gaussian's standard deviation, in texels


def read_photo(path: Path, points: int, rng: np.random.Generator) -> PatchSet:
    """Make up to `points` scenes from a photograph's corners, and render a few views of each."""
    photo = read_grey(path, upright=True)
    if (factor := _LONGEST_SIDE_PX / max(photo.shape)) < 1:
        size = [max(round(factor * side), 1) for side in photo.shape[::-1]]
        photo = cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
    corners = find_corners(photo, _CORNERS, apart_px=8)
    if not len(corners):
        return PatchSet.joined([])
    corners = rng.permutation(np.repeat(corners, _SCENES_PER_CORNER, axis=0))[:points]
    views = _render(build_pyramid(photo), corners, rng)
    blurs = 0.1 + _MAX_BLUR * rng.random((len(views), 2)) ** 2
    for view, (sigma_x, sigma_y) in zip(views, blurs, strict=True):
        cv2.GaussianBlur(view, (7, 7), sigma_x, dst=view, sigmaY=sigma_y)
    return PatchSet.labelled(views, np.arange(len(views)) // _VIEWS)


def _render(photo: Pyramid, corners: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Render the views (corners * _VIEWS, 32, 32) of each corner's scene."""
    count = len(corners)
    difficulty = rng.lognormal(0, _LOG_DIFFICULTY, (count, 1, 1))
    own_warps = _viewpoints(difficulty, rng)
    baselines = difficulty * rng.normal(0, _PARALLAX, (count, _VIEWS, 2))
    texel_px = loguniform.rvs(*_SIDE_PX, size=(count, 1, 1, 1), random_state=rng) / SIDE

    def surface(warps: np.ndarray, centres: np.ndarray, scenes: np.ndarray) -> np.ndarray:
        warps = texel_px[scenes] * warps
        warps[..., 2] += centres[:, None]
        return sample_patches(photo, warps.reshape(-1, 2, 3)).reshape(-1, _VIEWS, SIDE, SIDE)

    scenes = np.arange(count)
    views = surface(own_warps, corners, scenes)
    for share in _LAYER_SHARES:
        scenes = scenes[: max(1, round(share * count))]
        per_scene = (len(scenes), 1, 1, 1)
        # A surface at another depth shifts with the viewpoint, by its own multiple of the baseline.
        layer_warps = own_warps[scenes]
        layer_warps[..., 2] += rng.normal(0, 1, per_scene[:3]) * baselines[scenes]
        # It either continues the picture, or comes from elsewhere and has another brightness.
        foreign = rng.random(per_scene) < _FOREIGN_SHARE
        elsewhere = rng.uniform(0, photo[0].shape[::-1], (len(scenes), 2))
        centres = np.where(foreign[:, 0, 0], elsewhere, corners[scenes])
        layer = surface(layer_warps, centres, scenes)
        layer *= np.where(foreign, rng.lognormal(-0.2, _LOG_LIGHT, per_scene), 1)
        # The outline between two surfaces moves with the nearer of them.
        layer_is_nearer = rng.random(per_scene) < 0.5
        masks = _occlusion_masks(np.where(layer_is_nearer, layer_warps, own_warps[scenes]), rng)
        views[scenes] += masks * (layer.clip(max=255) - views[scenes])
    return views.reshape(-1, SIDE, SIDE)


def _viewpoints(difficulty: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw affine warps (scenes, _VIEWS, 2, 3) from a view's texels to those of its scene."""
    deviations = (_ROLL_RAD, _LOG_SCALE, _LOG_ASPECT, *_SHEAR, _SHIFT, _SHIFT)
    errors = difficulty * rng.normal(0, deviations, (len(difficulty), _VIEWS, len(deviations)))
    roll, scale, aspect, shear_x, shear_y, x, y = np.moveaxis(errors, -1, 0)
    top_row = np.exp(scale + aspect), shear_x - roll, x
    bottom_row = shear_y + roll, np.exp(scale - aspect / 2), y
    return np.stack([*top_row, *bottom_row], axis=-1).reshape(-1, _VIEWS, 2, 3)


def _occlusion_masks(warps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a bar, a box or a half-plane for each scene, and return what it covers in each view.

    The result (scenes, _VIEWS, 32, 32) runs from 0 to 1, with an edge that is one texel wide.
    """
    per_scene = (len(warps), 1, 1)
    # Most edges in built places are near vertical or horizontal.
    angles = np.pi / 2 * (rng.integers(4, size=per_scene) + np.arange(2))
    angles += 0.15 * rng.standard_t(1, angles.shape)
    lines = np.stack([np.cos(angles), np.sin(angles)], axis=-1) @ warps
    offsets = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2
    texels = np.stack(np.broadcast_arrays(offsets, offsets[:, None], np.float32(1)))
    across, along = np.moveaxis(lines.astype(np.float32) @ texels.reshape(3, -1), 2, 0)
    # The shape starts `gap` texels from the corner, is `width` wide, and stops at `end`.
    gap, width = 13 * rng.random(per_scene) ** 1.5, np.exp(rng.uniform(0, 4, per_scene))
    near, far, end = np.array([gap, gap + width, rng.uniform(-8, 40, per_scene)], np.float32)
    inside = np.minimum(np.minimum(across - near, far - across), end - along)
    return (inside + 0.5).clip(0, 1).reshape(-1, _VIEWS, SIDE, SIDE)
