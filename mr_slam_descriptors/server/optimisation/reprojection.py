"""The landmarks' part in a bundle adjustment: triangulation, and the Schur complement.

An observation's residual is a 3-vector in the map's frame. Across the ray it is the difference of
the predicted and the measured bearing, and along the ray it is that of the log ranges. A pose is
perturbed in the map's frame: first a rotation about its own position, and then a translation.
"""

import math
from typing import NamedTuple

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part, record_type
from mr_slam_descriptors.numerics.normal_equations import BLOCK, FIXED, LAYOUT, Layout, locate
from mr_slam_descriptors.numerics.robust import cauchy_cost, cauchy_weight
from mr_slam_descriptors.numerics.vectors import (
    Vector,
    cholesky,
    column,
    cross,
    dot,
    norm,
    plus,
    rotate,
    scaled,
    solve_factored,
    solve_lower,
    store,
    unit_axis,
    unrotate,
    vector,
)
from mr_slam_descriptors.server.map.lens import correct_bearing, lens_derivative
from mr_slam_descriptors.server.map.tables import OBSERVATIONS

BEARING_NOISE_RAD = 0.001  # half a pixel on EuRoC
POSE, EXTRINSICS, LENS = range(3)  # the variables of an observation, beside its landmark

# These keep a landmark whose observations disagree from running away, or into a camera.
_MAX_STEP_SHARE = 0.5  # of its range from the nearest camera
_LEAST_RANGE_M = 0.02
_LOOSE_RANGE_ERROR = 10.0  # its damping is a prior whose deviation is this many times that range


class Cameras(NamedTuple):
    """One row for each keyframe of a bundle."""

    T_map_imu: np.ndarray  # (K, 4, 4)
    T_map_cam: np.ndarray  # (K, 4, 4)
    lens_errors: np.ndarray  # (K, 6)
    blocks: np.ndarray  # (K, 3): of the pose, the extrinsics and the lens


class Observations(NamedTuple):
    """The observations of a bundle, landmark by landmark."""

    rows: np.ndarray  # (N,) OBSERVATION, whose keyframes are rows of the `Cameras`
    range_weights: np.ndarray  # (N,): inverse standard deviations of the log ranges
    starts: np.ndarray  # (landmarks + 1,)


_CAMERAS = record_type(Cameras, "f8[:, :, ::1]", "f8[:, :, ::1]", "f8[:, ::1]", "i8[:, ::1]")
_OBSERVATIONS = record_type(Observations, OBSERVATIONS, "f8[::1]", "i8[::1]")


@kernel(_CAMERAS, _OBSERVATIONS, "f8[:, ::1]", "f8[:, ::1]")
def measure_rays(
    cameras: Cameras, observations: Observations, points: np.ndarray, rays: np.ndarray
) -> None:
    """Fill the observations' rows of `rays` with their unit rays in the map's frame."""
    for landmark in range(len(points)):
        for i in range(observations.starts[landmark], observations.starts[landmark + 1]):
            row = observations.rows[i]
            T_map_cam = cameras.T_map_cam[row["keyframe"]]
            lens_error = cameras.lens_errors[row["keyframe"]]
            p_cam = unrotate(T_map_cam, plus(vector(points[landmark]), column(T_map_cam, 3), -1.0))
            expected = scaled(p_cam, 1 / max(norm(p_cam), _LEAST_RANGE_M))
            bearing = correct_bearing(vector(row["bearing"]), expected, lens_error)
            store(rays[i], rotate(T_map_cam, bearing))


@kernel_part
def _linearise(
    cameras: Cameras, observations: Observations, i: int, ray: Vector, point: Vector
) -> tuple[Vector, Vector, float, float]:
    """Return an observation's whitened residual, and its Jacobian with respect to the point.

    The Jacobian is returned as the point's direction and two gains. It scales a vector by the first
    gain across that direction, and by the second along it.
    """
    row, range_weight = observations.rows[i], observations.range_weights[i]
    offset = plus(point, column(cameras.T_map_cam[row["keyframe"]], 3), -1.0)
    range_m = max(norm(offset), _LEAST_RANGE_M)
    direction = scaled(offset, 1 / range_m)
    residual = scaled(plus(direction, ray, -1.0), 1 / BEARING_NOISE_RAD)
    if range_weight > 0:
        residual = plus(residual, direction, range_weight * math.log(range_m / row["range_m"]))
    return residual, direction, 1 / (range_m * BEARING_NOISE_RAD), range_weight / range_m


@kernel_part
def _times_jacobian(direction: Vector, across: float, along: float, a: Vector) -> Vector:
    """Multiply by the symmetric Jacobian that `_linearise` describes."""
    return plus(scaled(a, across), direction, (along - across) * dot(direction, a))


@kernel_part
def _point_equations(
    cameras: Cameras,
    observations: Observations,
    rays: np.ndarray,
    landmark: int,
    point: Vector,
    kernel_width: float,
    hessian: np.ndarray,
    gradient: np.ndarray,
) -> tuple[float, float]:
    """Fill one landmark's normal equations. Return its cost, and its distance from a camera."""
    hessian[:], gradient[:] = 0.0, 0.0
    cost, nearest_m = 0.0, np.inf
    for i in range(observations.starts[landmark], observations.starts[landmark + 1]):
        residual, u, across, along = _linearise(cameras, observations, i, vector(rays[i]), point)
        squared = dot(residual, residual)
        weight = cauchy_weight(squared / kernel_width**2)
        cost += kernel_width**2 * cauchy_cost(squared / kernel_width**2)
        nearest_m = min(nearest_m, 1 / (across * BEARING_NOISE_RAD))
        pull = _times_jacobian(u, across, along, residual)
        for r in range(3):
            gradient[r] += weight * pull[r]
            hessian[r, r] += weight * across**2
            for c in range(3):
                hessian[r, c] += weight * (along**2 - across**2) * u[r] * u[c]
    for r in range(3):
        hessian[r, r] += (_LOOSE_RANGE_ERROR * nearest_m) ** -2
    return cost, nearest_m


@kernel(_CAMERAS, _OBSERVATIONS, "f8[:, ::1]", "f8[:, ::1]", "f8[:, :, ::1]", "f8[::1]")
def triangulate(
    cameras: Cameras,
    observations: Observations,
    rays: np.ndarray,
    points: np.ndarray,
    information: np.ndarray,
    kernel_widths: np.ndarray,
) -> float:
    """Refine the `points` in place, by one Gauss-Newton step for each kernel width.

    Return the total cost under the last width, and fill `information` (landmarks, 3, 3).
    """
    step, total = np.empty(3), 0.0
    for landmark in range(len(points)):
        point, hessian = vector(points[landmark]), information[landmark]
        for width in kernel_widths:
            _, nearest_m = _point_equations(
                cameras, observations, rays, landmark, point, width, hessian, step
            )
            cholesky(hessian, 3)
            solve_factored(hessian, step, 3)
            length_m = norm(vector(step))
            if length_m > 0:  # and so not NaN
                point = plus(point, vector(step), -min(1.0, _MAX_STEP_SHARE * nearest_m / length_m))
        store(points[landmark], point)
        total += _point_equations(
            cameras, observations, rays, landmark, point, kernel_widths[-1], hessian, step
        )[0]
    return total


@kernel_part
def _fill_jacobians(
    cameras: Cameras, row: np.void, gains: tuple[Vector, float, float], jacobians: np.ndarray
) -> None:
    """Fill the Jacobians (3, 3, 6) of an observation by its pose, extrinsics and lens."""
    T_map_imu = cameras.T_map_imu[row["keyframe"]]
    T_map_cam = cameras.T_map_cam[row["keyframe"]]
    lever = plus(column(T_map_cam, 3), column(T_map_imu, 3), -1.0)
    turn = scaled(gains[0], 1 / BEARING_NOISE_RAD)
    for k in range(3):
        axis = unit_axis(k)
        by_rotation = plus(cross(turn, axis), _times_jacobian(*gains, cross(lever, axis)), 1.0)
        store(jacobians[POSE, :, k], by_rotation)
        store(jacobians[POSE, :, 3 + k], scaled(_times_jacobian(*gains, axis), -1.0))
    if cameras.blocks[row["keyframe"], LENS] != FIXED:
        for k in range(3):
            axis = column(T_map_cam, k)
            store(jacobians[EXTRINSICS, :, k], cross(turn, axis))
            store(jacobians[EXTRINSICS, :, 3 + k], scaled(_times_jacobian(*gains, axis), -1.0))
        for term in range(BLOCK):
            change = rotate(T_map_cam, lens_derivative(unrotate(T_map_cam, gains[0]), term))
            store(jacobians[LENS, :, term], scaled(change, -1 / BEARING_NOISE_RAD))


@kernel_part
def _add_products(
    layout: Layout, panels: np.ndarray, blocks: np.ndarray, parts: np.ndarray, factor: float
) -> None:
    """Add `factor * parts[i].T @ parts[j]` to block (blocks[i], blocks[j]), for all i and j."""
    for i, a in enumerate(blocks):
        for j, b in enumerate(blocks):
            if a != FIXED and b != FIXED and layout.rank[a] >= layout.rank[b]:
                offset, stride = locate(layout, a, b)
                for r in range(BLOCK):
                    x = factor * parts[i, 0, r]
                    y = factor * parts[i, 1, r]
                    z = factor * parts[i, 2, r]
                    start = np.uint64(offset + r * stride)  # unsigned indices are not checked
                    for c in range(BLOCK):
                        product = x * parts[j, 0, c] + y * parts[j, 1, c] + z * parts[j, 2, c]
                        panels[start + np.uint64(c)] += product


@kernel(_CAMERAS, _OBSERVATIONS, "f8[:, ::1]", "f8[:, ::1]", "f8", LAYOUT, "f8[::1]", "f8[:, ::1]")
def add_schur_complement(
    cameras: Cameras,
    observations: Observations,
    rays: np.ndarray,
    points: np.ndarray,
    kernel_width: float,
    layout: Layout,
    panels: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add the observations to the normal equations, with the landmarks eliminated."""
    # `couplings` holds the Hessian's blocks between one landmark and the variables in `coupled`.
    most = 3 * max(np.diff(observations.starts).max(), 1) if len(points) else 0
    couplings, coupled = np.empty((most, 3, BLOCK)), np.empty(most, np.int64)
    jacobians = np.zeros((3, 3, BLOCK))
    hessian = np.empty((3, 3))
    point_gradient = np.empty(3)
    slots = np.full(len(gradient), -1)  # each block's row in `couplings`
    for landmark in range(len(points)):
        point, count = vector(points[landmark]), 0
        for i in range(observations.starts[landmark], observations.starts[landmark + 1]):
            row, ray = observations.rows[i], vector(rays[i])
            blocks = cameras.blocks[row["keyframe"]]
            if blocks[POSE] == FIXED:
                continue
            residual, u, across, along = _linearise(cameras, observations, i, ray, point)
            weight = cauchy_weight(dot(residual, residual) / kernel_width**2)
            _fill_jacobians(cameras, row, (u, across, along), jacobians)
            _add_products(layout, panels, blocks, jacobians, weight)
            for kind, block in enumerate(blocks):
                if block == FIXED:
                    continue
                if slots[block] < 0:
                    slots[block] = count
                    coupled[count] = block
                    couplings[count] = 0.0
                    count += 1
                for c in range(BLOCK):
                    weighted = scaled(column(jacobians[kind], c), weight)
                    gradient[block, c] += dot(weighted, residual)
                    coupling = _times_jacobian(u, across, along, weighted)
                    for r in range(3):
                        couplings[slots[block], r, c] += coupling[r]
        _point_equations(
            cameras, observations, rays, landmark, point, kernel_width, hessian, point_gradient
        )
        # With the landmark's Hessian as L Lᵀ and the couplings as W, subtract (L⁻¹W)ᵀ(L⁻¹W).
        cholesky(hessian, 3)
        pull = solve_lower(hessian, vector(point_gradient))
        for slot in range(count):
            slots[coupled[slot]] = -1
            for c in range(BLOCK):
                coupling = solve_lower(hessian, column(couplings[slot], c))
                store(couplings[slot, :, c], coupling)
                gradient[coupled[slot], c] -= dot(coupling, pull)
        _add_products(layout, panels, coupled[:count], couplings, -1.0)
