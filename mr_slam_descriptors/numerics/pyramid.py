"""Image pyramids, and the warped square patches that tracking and description read from them."""

import cv2
import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel_part

Pyramid = tuple[np.ndarray, ...]  # uint8; pixel x of level k is pixel x * 2**k of level 0

# A smaller top level lets tracking recover from faster motion, but leaves a patch less detail.
_COARSEST_SIDE_PX = 40


def build_pyramid(image: np.ndarray) -> Pyramid:
    """Return the image at full resolution and then halved again and again.

    The first level may be `image` itself, which the caller must then leave unchanged.
    """
    levels = [np.require(image, requirements=["C", "W"])]  # as the kernels' signatures demand
    while len(levels) < 2 or min(levels[-1].shape) >= 2 * _COARSEST_SIDE_PX:
        levels.append(cv2.pyrDown(levels[-1]))
    return tuple(levels)


@kernel_part
def patch_workspace(side: int) -> np.ndarray:
    """Return the scratch array that `sample_patch` needs for patches of this side.

    Its first two rows hold each texel's offset from the centre. The other four are overwritten.
    """
    workspace = np.empty((6, side * side), np.float32)
    for i in range(side * side):
        workspace[0, i], workspace[1, i] = i % side - (side - 1) / 2, i // side - (side - 1) / 2
    return workspace


@kernel_part
def sample_patch(
    image: np.ndarray, warp: np.ndarray, workspace: np.ndarray, patch: np.ndarray
) -> None:
    """Fill the flat `patch` bilinearly, repeating the image's border where it reaches outside.

    `warp` (2, 3) maps offsets from the patch's centre to pixels. The work is split in three
    loops so that only the second, which fetches the pixels, runs without vector instructions.
    """
    f4, u4 = np.float32, np.uint32
    flat, width = image.reshape(-1), u4(image.shape[1])
    max_x, max_y = f4(image.shape[1] - 1.01), f4(image.shape[0] - 1.01)
    xx, xy, x0 = f4(warp[0, 0]), f4(warp[0, 1]), f4(warp[0, 2])
    yx, yy, y0 = f4(warp[1, 0]), f4(warp[1, 1]), f4(warp[1, 2])
    columns, rows = workspace[0], workspace[1]
    right_shares, lower_shares = workspace[2], workspace[3]
    offsets = workspace[4].view(np.uint32)  # of each texel's top left pixel in the flat image
    quads = workspace[5].view(np.uint32)  # the four pixels around each texel, a byte each
    for i in range(len(patch)):
        x, y = x0 + xx * columns[i] + xy * rows[i], y0 + yx * columns[i] + yy * rows[i]
        x, y = x if x > 0 else f4(0), y if y > 0 else f4(0)  # NaN too becomes zero
        x, y = x if x < max_x else max_x, y if y < max_y else max_y
        left, top = np.int32(x), np.int32(y)
        offsets[i] = top * width + left
        right_shares[i], lower_shares[i] = x - f4(left), y - f4(top)
    one = np.uint64(1)  # unsigned indices spare the check for negative ones
    for i in range(len(patch)):
        upper, lower = np.uint64(offsets[i]), np.uint64(offsets[i] + width)
        quads[i] = (
            flat[upper] | flat[upper + one] << 8 | (flat[lower] | flat[lower + one] << 8) << 16
        )
    for i in range(len(patch)):
        a, b = f4(np.uint8(quads[i])), f4(np.uint8(quads[i] >> 8))
        c, d = f4(np.uint8(quads[i] >> 16)), f4(np.uint8(quads[i] >> 24))
        above, below = a + right_shares[i] * (b - a), c + right_shares[i] * (d - c)
        patch[i] = above + lower_shares[i] * (below - above)
