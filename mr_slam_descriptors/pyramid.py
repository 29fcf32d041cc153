"""Image pyramids, and the warped square patches that tracking and description read from them."""

import cv2
import numpy as np

from mr_slam_descriptors.compiled import part

Pyramid = tuple[np.ndarray, ...]  # uint8; pixel x of level k is pixel x * 2**k of level 0

_COARSEST_SIDE_PX = 40


def build_pyramid(image: np.ndarray) -> Pyramid:
    levels = [np.array(image, order="C")]  # a copy: the caller may reuse its buffer
    while len(levels) < 2 or min(levels[-1].shape) >= 2 * _COARSEST_SIDE_PX:
        levels.append(cv2.pyrDown(levels[-1]))
    return tuple(levels)


@part
def sample_patch(image: np.ndarray, warp: np.ndarray, side: int, patch: np.ndarray) -> None:
    """Fill the flat `patch` bilinearly, repeating the image's border where it reaches outside.

    `warp` (2, 3) maps offsets from the patch's centre to pixels, and must be finite.
    """
    f4, u4 = np.float32, np.uint32
    flat, width = image.reshape(-1), u4(image.shape[1])
    max_x, max_y = f4(image.shape[1] - 1.01), f4(image.shape[0] - 1.01)
    x_per_column, y_per_column, half = f4(warp[0, 0]), f4(warp[1, 0]), (side - 1) / 2
    for row in range(side):
        first_x = f4(warp[0, 2] + (row - half) * warp[0, 1] - half * warp[0, 0])
        first_y = f4(warp[1, 2] + (row - half) * warp[1, 1] - half * warp[1, 0])
        for column in range(side):
            x = min(max(first_x + f4(column) * x_per_column, f4(0)), max_x)
            y = min(max(first_y + f4(column) * y_per_column, f4(0)), max_y)
            left, top = u4(x), u4(y)
            right_share, lower_share = x - f4(left), y - f4(top)
            at = top * width + left  # unsigned, which spares the check for negative indices
            a, b = f4(flat[at]), f4(flat[at + u4(1)])
            c, d = f4(flat[at + width]), f4(flat[at + width + u4(1)])
            upper, lower = a + right_share * (b - a), c + right_share * (d - c)
            patch[u4(row * side + column)] = upper + lower_share * (lower - upper)
