"""Inverse-compositional patch alignment (Baker and Matthews), blind to gain and offset.

A template is an array of rows as long as the patch: the patch itself, at zero mean and unit
length, and then one row per warp parameter, whose product with a new patch is the Gauss-Newton
step. Two parameters shift the patch; six warp it affinely.
"""

import math

import numpy as np

from mr_slam_descriptors.compiled import cholesky, kernel, part, solve_factored
from mr_slam_descriptors.pyramid import Pyramid, sample_patch

SIDE_PX = 14
_COARSE_SIDE_PX = 8
_ITERATIONS = 8
_SHAPE_DAMPING = 0.05  # an L-shaped corner looks the same at every scale


def identity_warps(pixels: np.ndarray) -> np.ndarray:
    warps = np.zeros((len(pixels), 2, 3))
    warps[:, 0, 0], warps[:, 1, 1], warps[:, :, 2] = 1.0, 1.0, pixels
    return warps


def coarse_flow(
    before: Pyramid, after: Pyramid, pixels: np.ndarray, guesses: np.ndarray
) -> np.ndarray:
    """Where `pixels` (N, 2) have gone, to within about a pixel, searching from `guesses`."""
    ends = guesses.copy()
    for level in range(len(before) - 1, 0, -1):
        _shift(before[level], after[level], 0.5**level, pixels, ends)
    return ends


def empty_templates(count: int) -> np.ndarray:
    return np.zeros((count, 7, SIDE_PX**2), np.float32)


@part
def _product(a: np.ndarray, b: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return float(total)


@part
def _add(a: np.ndarray, b: np.ndarray, factor: float) -> None:
    for i in range(len(a)):
        a[i] += np.float32(factor) * b[i]


@part
def _centre(a: np.ndarray) -> float:
    """Subtract the mean, and return the length of what is left."""
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i]
    mean = np.float32(total / len(a))
    for i in range(len(a)):
        a[i] -= mean
    return math.sqrt(_product(a, a)) + 1e-3


@part
def _learn(
    image: np.ndarray, warp: np.ndarray, side: int, template: np.ndarray, scratch: np.ndarray
) -> None:
    parameters, wide, half = len(template) - 1, side + 2, (side - 1) / 2
    sample_patch(image, warp, wide, scratch)
    patch, slopes = template[0], np.empty((parameters, side * side), np.float32)
    for row in range(side):
        for column in range(side):
            at, i = np.uint32((row + 1) * wide + column + 1), np.uint32(row * side + column)
            patch[i] = scratch[at]
            slopes[0, i] = (scratch[at + 1] - scratch[at - 1]) / 2
            slopes[1, i] = (scratch[at + wide] - scratch[at - wide]) / 2
            for k in range(2, parameters):
                slopes[k, i] = slopes[k % 2, i] * ((column if k < 4 else row) - half)
    length = _centre(patch)
    _add(patch, patch, 1 / length - 1)

    hessian, weights = np.empty((parameters, parameters)), np.empty(parameters)
    for j in range(parameters):
        _centre(slopes[j])
        _add(slopes[j], patch, -_product(slopes[j], patch))
        for k in range(j + 1):
            hessian[j, k] = _product(slopes[j], slopes[k])
    strength = hessian[0, 0] + hessian[1, 1] + 1.0
    for j in range(parameters):
        hessian[j, j] += strength * (1e-3 if j < 2 else _SHAPE_DAMPING * half)
    cholesky(hessian, parameters)
    template[1:] = 0
    for j in range(parameters):
        weights[:] = 0
        weights[j] = length
        solve_factored(hessian, weights, parameters)
        for k in range(parameters):
            _add(template[1 + j], slopes[k], weights[k])


@part
def _align(
    image: np.ndarray,
    warp: np.ndarray,
    side: int,
    template: np.ndarray,
    patch: np.ndarray,
    tolerance_px: float,
) -> float:
    """Move `warp` until the image there looks like the template. Returns their correlation."""
    correlation = 0.0
    for _ in range(_ITERATIONS):
        sample_patch(image, warp, side, patch)
        gain = 1 / _centre(patch)
        correlation = gain * _product(template[0], patch)
        dx, dy = gain * _product(template[1], patch), gain * _product(template[2], patch)
        xx = yx = xy = yy = 0.0
        if len(template) > 3:
            xx, yx = gain * _product(template[3], patch), gain * _product(template[4], patch)
            xy, yy = gain * _product(template[5], patch), gain * _product(template[6], patch)
        for axis in range(2):
            a, b = warp[axis, 0], warp[axis, 1]
            warp[axis, 0], warp[axis, 1] = a - a * xx - b * yx, b - a * xy - b * yy
            warp[axis, 2] -= a * dx + b * dy
        if dx * dx + dy * dy < tolerance_px**2:
            break
    return correlation


@kernel("void(u1[:, ::1], u1[:, ::1], f8, f8[:, :], f8[:, :])")
def _shift(
    before: np.ndarray, after: np.ndarray, scale: float, starts: np.ndarray, ends: np.ndarray
) -> None:
    """Refine `ends` on one pyramid level. A patch that finds no likeness stays where it was."""
    side = _COARSE_SIDE_PX
    template, patch = np.empty((3, side**2), np.float32), np.empty(side**2, np.float32)
    scratch, warp = np.empty((side + 2) ** 2, np.float32), np.zeros((2, 3))
    warp[0, 0] = warp[1, 1] = 1.0
    for i in range(len(starts)):
        warp[0, 2], warp[1, 2] = scale * starts[i, 0], scale * starts[i, 1]
        _learn(before, warp, side, template, scratch)
        warp[0, 2], warp[1, 2] = scale * ends[i, 0], scale * ends[i, 1]
        if _align(after, warp, side, template, patch, 0.2) > 0.6:
            ends[i, 0], ends[i, 1] = warp[0, 2] / scale, warp[1, 2] / scale


@kernel("void(u1[:, ::1], f8[:, :, ::1], f4[:, :, ::1], i8[::1])")
def learn_templates(
    image: np.ndarray, warps: np.ndarray, templates: np.ndarray, slots: np.ndarray
) -> None:
    """Write the affine template under each warp into its slot of `templates`."""
    scratch = np.empty((SIDE_PX + 2) ** 2, np.float32)
    for i in range(len(slots)):
        _learn(image, warps[i], SIDE_PX, templates[slots[i]], scratch)


@kernel("f8[::1](u1[:, ::1], f8[:, :, ::1], f4[:, :, ::1], i8[::1])")
def align_templates(
    image: np.ndarray, warps: np.ndarray, templates: np.ndarray, slots: np.ndarray
) -> np.ndarray:
    """Refine each warp in place against its slot's template. Returns the correlations."""
    correlations, patch = np.empty(len(slots)), np.empty(SIDE_PX**2, np.float32)
    for i in range(len(slots)):
        template = templates[slots[i]]
        correlations[i] = _align(image, warps[i], SIDE_PX, template, patch, 0.04)
    return correlations
