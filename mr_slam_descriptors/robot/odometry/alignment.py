"""Inverse-compositional patch alignment (Baker and Matthews), blind to gain and offset.

A template is an array of rows as long as the patch: the patch itself, at zero mean and unit
length, and then one row per warp parameter, whose product with a new patch is the Gauss-Newton
step. Two parameters shift the patch; six warp it affinely.
"""

import math

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.pyramid import Pyramid, patch_workspace, sample_patch
from mr_slam_descriptors.numerics.vectors import accumulate, cholesky, rescale, solve_factored

SIDE_PX = 16
_COARSE_SIDE_PX = 8
_ITERATIONS = 8
_MIN_CORRELATION = 0.85
_MAX_TRAVEL_PX = 3.0
_MAX_STRETCH = 1.8
_MARGIN_PX = SIDE_PX / 2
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


@kernel_part
def _product(a: np.ndarray, b: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return float(total)


@kernel_part
def _centre(a: np.ndarray) -> float:
    """Subtract the mean, and return the length of what is left."""
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i]
    mean = np.float32(total / len(a))
    for i in range(len(a)):
        a[i] -= mean
    return math.sqrt(_product(a, a)) + 1e-3


@kernel_part
def _learn(
    image: np.ndarray, warp: np.ndarray, workspace: np.ndarray, template: np.ndarray
) -> None:
    """`workspace` is for a patch one texel wider all round, which the slopes need."""
    parameters, wide = len(template) - 1, int(math.sqrt(workspace.shape[1]))
    side, half, scratch = wide - 2, (wide - 3) / 2, np.empty(wide * wide, np.float32)
    sample_patch(image, warp, workspace, scratch)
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
    rescale(patch, 1 / length)

    hessian, weights = np.empty((parameters, parameters)), np.empty(parameters)
    for j in range(parameters):
        _centre(slopes[j])
        accumulate(slopes[j], patch, -_product(slopes[j], patch))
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
            accumulate(template[1 + j], slopes[k], weights[k])


@kernel_part
def _align(
    image: np.ndarray,
    warp: np.ndarray,
    workspace: np.ndarray,
    template: np.ndarray,
    patch: np.ndarray,
    tolerance_px: float,
) -> float:
    """Move `warp` until the image there looks like the template.

    Returns their correlation, or zero if the warp does not settle.
    """
    for _ in range(_ITERATIONS):
        sample_patch(image, warp, workspace, patch)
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
            return correlation
    return 0.0


@kernel("void(u1[:, ::1], u1[:, ::1], f8, f8[:, :], f8[:, :])")
def _shift(
    before: np.ndarray, after: np.ndarray, scale: float, starts: np.ndarray, ends: np.ndarray
) -> None:
    """Refine `ends` on one pyramid level. A patch that finds no likeness stays where it was."""
    side = _COARSE_SIDE_PX
    template, patch = np.empty((3, side**2), np.float32), np.empty(side**2, np.float32)
    wide, narrow, warp = patch_workspace(side + 2), patch_workspace(side), np.zeros((2, 3))
    warp[0, 0] = warp[1, 1] = 1.0
    for i in range(len(starts)):
        warp[0, 2], warp[1, 2] = scale * starts[i, 0], scale * starts[i, 1]
        _learn(before, warp, wide, template)
        warp[0, 2], warp[1, 2] = scale * ends[i, 0], scale * ends[i, 1]
        if _align(after, warp, narrow, template, patch, 0.2) > 0.6:
            ends[i, 0], ends[i, 1] = warp[0, 2] / scale, warp[1, 2] / scale


@kernel("void(u1[:, ::1], f8[:, :, ::1], f4[:, :, ::1], i8[::1])")
def learn_templates(
    image: np.ndarray, warps: np.ndarray, templates: np.ndarray, slots: np.ndarray
) -> None:
    """Write the affine template under each warp into its slot of `templates`."""
    workspace = patch_workspace(SIDE_PX + 2)
    for i in range(len(slots)):
        _learn(image, warps[i], workspace, templates[slots[i]])


@kernel("b1[::1](u1[:, ::1], f8[:, :, ::1], f4[:, :, ::1], i8[::1])")
def align_templates(
    image: np.ndarray, warps: np.ndarray, templates: np.ndarray, slots: np.ndarray
) -> np.ndarray:
    """Refine each warp in place against its slot's template. Returns which were found nearby."""
    found, patch = np.empty(len(slots), np.bool_), np.empty(SIDE_PX**2, np.float32)
    workspace = patch_workspace(SIDE_PX)
    for i in range(len(slots)):
        warp = warps[i]
        start = warp[0, 2], warp[1, 2]
        found[i] = (
            _align(image, warp, workspace, templates[slots[i]], patch, 0.05) > _MIN_CORRELATION
        )
        for axis in range(2):
            found[i] &= abs(warp[axis, 2] - start[axis]) < _MAX_TRAVEL_PX
            found[i] &= _MARGIN_PX < warp[axis, 2] < image.shape[1 - axis] - 1 - _MARGIN_PX
            found[i] &= 1 / _MAX_STRETCH < math.hypot(warp[0, axis], warp[1, axis]) < _MAX_STRETCH
    return found
