"""Detects Shi-Tomasi corners, strongest first, apart from each other and from existing tracks."""

import math

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.pyramid import Pyramid

# This is above the response that sensor noise gives on a blank wall.
_MIN_RESPONSE = 40.0
# This is at half resolution. It leaves room for a corner's patch inside the image.
_MARGIN_PX = 6
# The least distance between corners, as a share of the spacing of an even grid. A larger share
# spreads the corners better, and a smaller one finds enough where only a part has texture.
_SPACING_SHARE = 0.5


def find_corners(pyramid: Pyramid, tracked: np.ndarray, capacity: int) -> np.ndarray:
    """Return new corners (N, 2), so that with the `tracked` pixels there are at most `capacity`.

    They are detected at half resolution, which suits the size of the patches that track them.
    """
    response = _response(pyramid[1])
    peaks = _peaks(response)
    peaks = peaks[np.argsort(-peaks[:, 2])]
    spacing_px = _SPACING_SHARE * math.sqrt(response.size / capacity)
    free = np.ones(response.shape, bool)
    return 2 * _select_spaced(peaks, tracked / 2, free, spacing_px, capacity - len(tracked))


@kernel("f4[:, ::1](u1[:, ::1])")
def _response(image: np.ndarray) -> np.ndarray:
    """Return the smaller eigenvalue of each pixel's 3x3 structure tensor, computed in one pass."""
    height, width = image.shape
    f4 = np.float32
    response = np.zeros((height, width), f4)
    products = np.zeros((3, 3, width), np.float32)  # xx, xy and yy, of the last three rows
    column_sums = np.zeros((3, width), np.float32)
    for y in range(1, height - 1):
        above, here, below = image[y - 1], image[y], image[y + 1]
        xx, xy, yy = products[0, y % 3], products[1, y % 3], products[2, y % 3]
        for x in range(width - 2):
            dx, dy = f4(here[x + 2]) - f4(here[x]), f4(below[x + 1]) - f4(above[x + 1])
            xx[x + 1], xy[x + 1], yy[x + 1] = dx * dx, dx * dy, dy * dy
        for k in range(3):
            total, first, second, third = (
                column_sums[k],
                products[k, 0],
                products[k, 1],
                products[k, 2],
            )
            for x in range(width):
                total[x] = first[x] + second[x] + third[x]
        xx, xy, yy, out = column_sums[0], column_sums[1], column_sums[2], response[y - 1]
        for x in range(width - 2):
            a, c = xx[x] + xx[x + 1] + xx[x + 2], yy[x] + yy[x + 1] + yy[x + 2]
            b = xy[x] + xy[x + 1] + xy[x + 2]
            out[x + 1] = (a + c - np.sqrt((a - c) * (a - c) + f4(4) * b * b)) / f4(2)
    return response


@kernel_part
def _parabola_peak(before: float, peak: float, after: float) -> float:
    """Return how far the vertex of a parabola through three samples is from the middle one."""
    return (after - before) / (2 * (2 * peak - before - after))


@kernel("f8[:, ::1](f4[:, ::1])")
def _peaks(response: np.ndarray) -> np.ndarray:
    """Return the local maxima as rows of x, y and strength, with sub-pixel positions."""
    height, width = response.shape
    peaks, count = np.empty((response.size // 2, 3)), 0
    is_peak = np.empty(width, np.bool_)
    for y in range(_MARGIN_PX, height - _MARGIN_PX):
        above, here, below = response[y - 1], response[y], response[y + 1]
        for x in range(width - 2):
            around = max(above[x], above[x + 1], above[x + 2], here[x], here[x + 2])
            around = max(around, below[x], below[x + 1], below[x + 2], np.float32(_MIN_RESPONSE))
            is_peak[x + 1] = here[x + 1] > around
        for x in range(_MARGIN_PX, width - _MARGIN_PX):
            if is_peak[x]:
                peaks[count, 0] = x + _parabola_peak(here[x - 1], here[x], here[x + 1])
                peaks[count, 1] = y + _parabola_peak(above[x], here[x], below[x])
                peaks[count, 2] = here[x]
                count += 1
    return peaks[:count]


@kernel_part
def _occupy(free: np.ndarray, x: float, y: float, radius: float) -> None:
    """Mark the square around a corner as no longer free."""
    top, left = max(int(y - radius), 0), max(int(x - radius), 0)
    free[top : int(y + radius) + 1, left : int(x + radius) + 1] = False


@kernel("f8[:, ::1](f8[:, ::1], f8[:, :], b1[:, ::1], f8, i8)")
def _select_spaced(
    peaks: np.ndarray, tracked: np.ndarray, free: np.ndarray, spacing_px: float, wanted: int
) -> np.ndarray:
    """Greedily take up to `wanted` peaks, skipping those near a tracked or a chosen corner."""
    for i in range(len(tracked)):
        _occupy(free, tracked[i, 0], tracked[i, 1], spacing_px)
    chosen, count = np.empty((wanted, 2)), 0
    for i in range(len(peaks)):
        x, y = peaks[i, 0], peaks[i, 1]
        if count < wanted and free[int(y), int(x)]:
            _occupy(free, x, y, spacing_px)
            chosen[count, 0], chosen[count, 1] = x, y
            count += 1
    return chosen[:count]
