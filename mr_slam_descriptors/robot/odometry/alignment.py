"""Inverse-compositional Lucas-Kanade alignment (Baker and Matthews), invariant to gain and offset.

A template is an array whose rows are as long as the flattened patch. The first row is the patch
itself, with zero mean and unit norm. Each further row belongs to one warp parameter, and its dot
product with a new patch is that parameter's Gauss-Newton step. A template with two parameters
translates the patch, and one with six warps it affinely.

A warp (2, 3) maps offsets from the patch's centre to pixels.
"""

import math

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.pyramid import Pyramid, patch_workspace, sample_patch
from mr_slam_descriptors.numerics.vectors import accumulate, cholesky, rescale, solve_factored

# A larger patch is more distinctive, but it costs more and straddles depth edges more often.
SIDE_PX = 16
# The coarse levels only have to come within a pixel, so their patches are small and cheap.
_COARSE_SIDE_PX = 8
# This bounds the time spent on a patch that is lost. One that has not converged by then is dropped.
_MAX_ITERATIONS = 8
# A step below this ends the iteration. Smaller values buy precision with more iterations.
_TOLERANCE_PX, _COARSE_TOLERANCE_PX = 0.05, 0.2
# The least normalised cross-correlation. Higher values give cleaner but shorter tracks.
_MIN_CORRELATION, _MIN_COARSE_CORRELATION = 0.85, 0.6
# A patch that moves further from its initial guess may have slid onto another corner.
_MAX_TRAVEL_PX = 3.0
# Beyond this change of scale, the template and the image no longer show the same detail.
_MAX_STRETCH = 1.8
_MARGIN_PX = SIDE_PX / 2
# Damping slows convergence, but keeps steps small where the patch does not constrain them. The
# shape needs more of it, because an L-shaped corner looks the same at every scale.
_TRANSLATION_DAMPING, _SHAPE_DAMPING = 1e-3, 0.05


def identity_warps(pixels: np.ndarray) -> np.ndarray:
    """Return the warps (N, 2, 3) of upright, unscaled patches centred on `pixels` (N, 2)."""
    warps = np.zeros((len(pixels), 2, 3))
    warps[:, 0, 0], warps[:, 1, 1], warps[:, :, 2] = 1.0, 1.0, pixels
    return warps


def coarse_flow(
    before: Pyramid, after: Pyramid, pixels: np.ndarray, guesses: np.ndarray
) -> np.ndarray:
    """Track `pixels` (N, 2) down the pyramid from `guesses`, to within about a pixel."""
    ends = guesses.copy()
    for level in range(len(before) - 1, 0, -1):
        _refine_on_level(before[level], after[level], 0.5**level, pixels, ends)
    return ends


def empty_templates(count: int) -> np.ndarray:
    """Allocate room for `count` affine templates."""
    return np.zeros((count, 7, SIDE_PX**2), np.float32)


@kernel_part
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return float(total)


@kernel_part
def _subtract_mean(a: np.ndarray) -> float:
    """Subtract the mean in place, and return the norm of what is left."""
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i]
    mean = np.float32(total / len(a))
    for i in range(len(a)):
        a[i] -= mean
    return math.sqrt(_dot(a, a)) + 1e-3


@kernel_part
def _make_template(
    image: np.ndarray, warp: np.ndarray, workspace: np.ndarray, template: np.ndarray
) -> None:
    """Fill `template` with the patch under `warp` and the rows that give its Gauss-Newton step.

    The workspace is for a patch that is one texel wider on every side, as the gradients need.
    """
    parameters = len(template) - 1
    wide = int(math.sqrt(workspace.shape[1]))
    side, half = wide - 2, (wide - 3) / 2
    scratch = np.empty(wide * wide, np.float32)
    sample_patch(image, warp, workspace, scratch)
    patch = template[0]
    jacobians = np.empty((parameters, side * side), np.float32)  # the steepest-descent images
    for row in range(side):
        for column in range(side):
            at, i = np.uint32((row + 1) * wide + column + 1), np.uint32(row * side + column)
            patch[i] = scratch[at]
            jacobians[0, i] = (scratch[at + 1] - scratch[at - 1]) / 2
            jacobians[1, i] = (scratch[at + wide] - scratch[at - wide]) / 2
            for k in range(2, parameters):
                jacobians[k, i] = jacobians[k % 2, i] * ((column if k < 4 else row) - half)
    length = _subtract_mean(patch)
    rescale(patch, 1 / length)

    hessian, weights = np.empty((parameters, parameters)), np.empty(parameters)
    for j in range(parameters):
        # Project out what a change of offset or of gain would explain.
        _subtract_mean(jacobians[j])
        accumulate(jacobians[j], patch, -_dot(jacobians[j], patch))
        for k in range(j + 1):
            hessian[j, k] = _dot(jacobians[j], jacobians[k])
    strength = hessian[0, 0] + hessian[1, 1] + 1.0
    for j in range(parameters):
        hessian[j, j] += strength * (_TRANSLATION_DAMPING if j < 2 else _SHAPE_DAMPING * half)
    cholesky(hessian, parameters)
    template[1:] = 0  # these rows become the inverse Hessian times the Jacobians
    for j in range(parameters):
        weights[:] = 0
        weights[j] = length
        solve_factored(hessian, weights, parameters)
        for k in range(parameters):
            accumulate(template[1 + j], jacobians[k], weights[k])


@kernel_part
def _align(
    image: np.ndarray,
    warp: np.ndarray,
    workspace: np.ndarray,
    template: np.ndarray,
    patch: np.ndarray,
    tolerance_px: float,
) -> float:
    """Refine `warp` in place until the image under it matches the template.

    Return their correlation, or zero if the warp does not converge.
    """
    for _ in range(_MAX_ITERATIONS):
        sample_patch(image, warp, workspace, patch)
        gain = 1 / _subtract_mean(patch)
        correlation = gain * _dot(template[0], patch)
        dx, dy = gain * _dot(template[1], patch), gain * _dot(template[2], patch)
        xx = yx = xy = yy = 0.0
        if len(template) > 3:
            xx, yx = gain * _dot(template[3], patch), gain * _dot(template[4], patch)
            xy, yy = gain * _dot(template[5], patch), gain * _dot(template[6], patch)
        for axis in range(2):
            a, b = warp[axis, 0], warp[axis, 1]
            warp[axis, 0], warp[axis, 1] = a - a * xx - b * yx, b - a * xy - b * yy
            warp[axis, 2] -= a * dx + b * dy
        if dx * dx + dy * dy < tolerance_px**2:
            return correlation
    return 0.0


@kernel("void(u1[:, ::1], u1[:, ::1], f8, f8[:, :], f8[:, :])")
def _refine_on_level(
    before: np.ndarray, after: np.ndarray, scale: float, starts: np.ndarray, ends: np.ndarray
) -> None:
    """Refine `ends` in place on one pyramid level. A patch that finds no match is not moved."""
    side = _COARSE_SIDE_PX
    template, patch = np.empty((3, side**2), np.float32), np.empty(side**2, np.float32)
    wide, narrow, warp = patch_workspace(side + 2), patch_workspace(side), np.zeros((2, 3))
    warp[0, 0] = warp[1, 1] = 1.0
    for i in range(len(starts)):
        warp[0, 2], warp[1, 2] = scale * starts[i, 0], scale * starts[i, 1]
        _make_template(before, warp, wide, template)
        warp[0, 2], warp[1, 2] = scale * ends[i, 0], scale * ends[i, 1]
        if (
            _align(after, warp, narrow, template, patch, _COARSE_TOLERANCE_PX)
            > _MIN_COARSE_CORRELATION
        ):
            ends[i, 0], ends[i, 1] = warp[0, 2] / scale, warp[1, 2] / scale


@kernel("void(u1[:, ::1], f8[:, :, ::1], f4[:, :, ::1], i8[::1])")
def make_templates(
    image: np.ndarray, warps: np.ndarray, templates: np.ndarray, slots: np.ndarray
) -> None:
    """Write the affine template under each warp into its slot of `templates`."""
    workspace = patch_workspace(SIDE_PX + 2)
    for i in range(len(slots)):
        _make_template(image, warps[i], workspace, templates[slots[i]])


@kernel("b1[::1](u1[:, ::1], f8[:, :, ::1], f4[:, :, ::1], i8[::1])")
def align_templates(
    image: np.ndarray, warps: np.ndarray, templates: np.ndarray, slots: np.ndarray
) -> np.ndarray:
    """Refine each warp in place against its slot's template, and return which were found."""
    found, patch = np.empty(len(slots), np.bool_), np.empty(SIDE_PX**2, np.float32)
    workspace = patch_workspace(SIDE_PX)
    for i in range(len(slots)):
        warp = warps[i]
        start = warp[0, 2], warp[1, 2]
        correlation = _align(image, warp, workspace, templates[slots[i]], patch, _TOLERANCE_PX)
        found[i] = correlation > _MIN_CORRELATION
        for axis in range(2):
            found[i] &= abs(warp[axis, 2] - start[axis]) < _MAX_TRAVEL_PX
            found[i] &= _MARGIN_PX < warp[axis, 2] < image.shape[1 - axis] - 1 - _MARGIN_PX
            found[i] &= 1 / _MAX_STRETCH < math.hypot(warp[0, axis], warp[1, axis]) < _MAX_STRETCH
    return found
