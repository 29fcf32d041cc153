"""Shi-Tomasi corners, strongest first, kept apart from each other and from live tracks."""

import math

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.pyramid import Pyramid

_MIN_RESPONSE = 40.0  # above what sensor noise gives on a blank wall
_MARGIN_PX = 6
_CROWDING = 0.5  # least distance between corners, as a share of that on an even grid


def find_corners(pyramid: Pyramid, taken: np.ndarray, capacity: int) -> np.ndarray:
    """New corners (N, 2) that fill up the pixels already `taken` to at most `capacity`.

    They are found at half resolution, which suits the size of the patches that follow them.
    """
    response = _response(pyramid[1])
    peaks = _peaks(response)
    peaks = peaks[np.argsort(-peaks[:, 2])]
    spacing_px = _CROWDING * math.sqrt(response.size / capacity)
    free = np.ones(response.shape, bool)
    return 2 * _spread(peaks, taken / 2, free, spacing_px, capacity - len(taken))


@kernel("f4[:, ::1](u1[:, ::1])")
def _response(image: np.ndarray) -> np.ndarray:
    """The smaller eigenvalue of the structure tensor over 3x3 pixels, in one pass down the rows."""
    height, width = image.shape
    response, f4 = np.zeros((height, width), np.float32), np.float32
    products = np.zeros((3, 3, width), np.float32)  # xx, xy and yy, of the last three rows
    sums = np.zeros((3, width), np.float32)
    for y in range(1, height - 1):
        above, here, below = image[y - 1], image[y], image[y + 1]
        xx, xy, yy = products[0, y % 3], products[1, y % 3], products[2, y % 3]
        for x in range(width - 2):
            dx, dy = f4(here[x + 2]) - f4(here[x]), f4(below[x + 1]) - f4(above[x + 1])
            xx[x + 1], xy[x + 1], yy[x + 1] = dx * dx, dx * dy, dy * dy
        for k in range(3):
            total, first, second, third = sums[k], products[k, 0], products[k, 1], products[k, 2]
            for x in range(width):
                total[x] = first[x] + second[x] + third[x]
        xx, xy, yy, out = sums[0], sums[1], sums[2], response[y - 1]
        for x in range(width - 2):
            a, c = xx[x] + xx[x + 1] + xx[x + 2], yy[x] + yy[x + 1] + yy[x + 2]
            b = xy[x] + xy[x + 1] + xy[x + 2]
            out[x + 1] = (a + c - np.sqrt((a - c) * (a - c) + f4(4) * b * b)) / f4(2)
    return response


@kernel_part
def _vertex(before: float, peak: float, after: float) -> float:
    return (after - before) / (2 * (2 * peak - before - after))


@kernel("f8[:, ::1](f4[:, ::1])")
def _peaks(response: np.ndarray) -> np.ndarray:
    """Local maxima as rows of x, y and strength, placed by a parabola along each axis."""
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
                peaks[count, 0] = x + _vertex(here[x - 1], here[x], here[x + 1])
                peaks[count, 1] = y + _vertex(above[x], here[x], below[x])
                peaks[count, 2] = here[x]
                count += 1
    return peaks[:count]


@kernel_part
def _occupy(free: np.ndarray, x: float, y: float, radius: float) -> None:
    top, left = max(int(y - radius), 0), max(int(x - radius), 0)
    free[top : int(y + radius) + 1, left : int(x + radius) + 1] = False


@kernel("f8[:, ::1](f8[:, ::1], f8[:, :], b1[:, ::1], f8, i8)")
def _spread(
    peaks: np.ndarray, taken: np.ndarray, free: np.ndarray, spacing_px: float, wanted: int
) -> np.ndarray:
    for i in range(len(taken)):
        _occupy(free, taken[i, 0], taken[i, 1], spacing_px)
    chosen, count = np.empty((wanted, 2)), 0
    for i in range(len(peaks)):
        x, y = peaks[i, 0], peaks[i, 1]
        if count < wanted and free[int(y), int(x)]:
            _occupy(free, x, y, spacing_px)
            chosen[count, 0], chosen[count, 1] = x, y
            count += 1
    return chosen[:count]
