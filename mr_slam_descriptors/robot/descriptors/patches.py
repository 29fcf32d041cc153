"""Cuts patches that look alike from different robots: upright, and of a fixed size in metres."""

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel
from mr_slam_descriptors.numerics.geometry import unit
from mr_slam_descriptors.numerics.pyramid import Pyramid, patch_workspace, sample_patch
from mr_slam_descriptors.sensors.camera import Camera

SIDE = 32

# One size in metres cannot serve both near and far, so sizes go up in steps of this factor.
_STEP = 2.0
# A wider patch is more distinctive, but changes more with the viewpoint.
_TYPICAL_SPAN_RAD = 0.1
# A patch moves to the next pyramid level this many octaves early, which trades aliasing for blur.
_LEVEL_BIAS = 0.3


def patch_sides_m(ranges_m: np.ndarray) -> np.ndarray:
    """Return for each range the patch size in metres that spans closest to the typical angle."""
    return _STEP ** np.rint(np.log(ranges_m * _TYPICAL_SPAN_RAD) / np.log(_STEP))


def cut_patches(
    pyramid: Pyramid, camera: Camera, up_cam: np.ndarray, p_cam: np.ndarray, sides_m: np.ndarray
) -> np.ndarray:
    """Return patches (N, 32, 32) that face the camera at points (N, 3), with `up_cam` on top."""
    right = unit(np.cross(p_cam, up_cam) + 1e-12)  # straight up or down, any direction will do
    down = unit(np.cross(p_cam, right))
    centres, texel_m = camera.pixels(p_cam), sides_m[:, None] / SIDE
    axes = [camera.pixels(p_cam + texel_m * axis) - centres for axis in (right, down)]
    return sample_patches(pyramid, np.nan_to_num(np.stack([*axes, centres], axis=2)))


def sample_patches(pyramid: Pyramid, warps: np.ndarray) -> np.ndarray:
    """Return patches (N, 32, 32), given affine maps (N, 2, 3) from patch offsets to pixels."""
    texel_px = np.maximum(np.linalg.norm(warps[:, :, 0], axis=1), 1.0)
    levels = np.minimum(np.log2(texel_px) + _LEVEL_BIAS, len(pyramid) - 1).astype(int)
    patches = np.empty((len(warps), SIDE, SIDE), np.float32)
    for level in np.unique(levels):
        patches[levels == level] = _cut(pyramid[level], warps[levels == level] / 2**level, SIDE)
    return patches


@kernel("f4[:, :, ::1](u1[:, ::1], f8[:, :, ::1], i8)")
def _cut(image: np.ndarray, warps: np.ndarray, side: int) -> np.ndarray:
    patches = np.empty((len(warps), side * side), np.float32)
    workspace = patch_workspace(side)
    for i in range(len(warps)):
        sample_patch(image, warps[i], workspace, patches[i])
    return patches.reshape(len(warps), side, side)
