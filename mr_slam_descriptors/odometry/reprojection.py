"""How a landmark appears from the window's poses: its fit, and what that says of the poses.

A landmark is (x, y, inverse depth): the ray (x, y, 1) of the first camera at its anchor pose. A
residual is the angle from the predicted ray to the observed one, along two perpendicular axes,
which serves every lens.

Shapes: `cameras` (poses, cameras, 4, 4) holds T_odom_cam, `bearings` is (tracks, poses, cameras,
3) with NaN where unobserved, `anchors` (tracks,) indexes poses, and `points` is (tracks, 3).
"""

import math

import numpy as np

from mr_slam_descriptors.compiled import (
    Vector,
    cholesky,
    column,
    cross,
    dot,
    kernel,
    norm,
    part,
    plus,
    rotate,
    scaled,
    solve_factored,
    store,
    unrotate,
    vector,
)

TYPICAL_INVERSE_DEPTH = 0.25  # 1/m; it holds a landmark only where there is no parallax

# Columns of a row of `_linearise`. The observing pose's Jacobian is minus the anchor's.
_RESIDUAL, _BY_POINT, _BY_ANCHOR, _POSE, _COLUMNS = 0, 1, 4, 10, 11


@part
def _scaled_position(anchor: np.ndarray, point: np.ndarray) -> Vector:
    """The landmark's position times its inverse depth, which is finite even at infinity."""
    return plus(rotate(anchor, (point[0], point[1], 1.0)), column(anchor, 3), point[2])


@part
def _chain(
    row: np.ndarray, slope: Vector, w: Vector, anchor: np.ndarray, baseline: Vector, rho: float
) -> None:
    """Fill in a row's Jacobians, given its slope along the ray from the observer to `w`."""
    row[1], row[2] = dot(slope, column(anchor, 0)), dot(slope, column(anchor, 1))
    row[3] = dot(slope, baseline)
    row[4], row[5], row[6] = cross(w, slope)
    row[7], row[8], row[9] = scaled(slope, rho)


@part
def _linearise(
    cameras: np.ndarray,
    bearings: np.ndarray,
    anchor_index: int,
    point: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Write two rows for each observation of one landmark, and return how many."""
    anchor, rho, count = cameras[anchor_index, 0], point[2], 0
    w = _scaled_position(anchor, point)
    for pose in range(len(cameras)):
        for camera in range(cameras.shape[1]):
            if math.isnan(bearings[pose, camera, 0]):
                continue
            T = cameras[pose, camera]
            ray = plus(w, column(T, 3), -rho)
            nearness = 1 / norm(ray)
            across = cross(column(T, 1), ray)
            across = scaled(across, 1 / norm(across))
            seen = rotate(T, vector(bearings[pose, camera]))
            baseline = plus(column(anchor, 3), column(T, 3), -1.0)
            for axis in (across, scaled(cross(ray, across), nearness)):
                rows[count, _RESIDUAL], rows[count, _POSE] = dot(axis, seen), pose
                _chain(rows[count], scaled(axis, nearness), w, anchor, baseline, rho)
                count += 1
    return count


@part
def _point_system(
    rows: np.ndarray, count: int, rho: float, pull: float, H: np.ndarray, g: np.ndarray
) -> float:
    """The landmark's own normal equations (lower triangle). Returns the sum of squares."""
    H[:], g[:] = 0.0, 0.0
    H[2, 2], g[2] = pull, pull * (TYPICAL_INVERSE_DEPTH - rho)
    squares = 0.0
    for k in range(count):
        squares += rows[k, _RESIDUAL] ** 2
        for i in range(3):
            g[i] += rows[k, _BY_POINT + i] * rows[k, _RESIDUAL]
            for j in range(i + 1):
                H[i, j] += rows[k, _BY_POINT + i] * rows[k, _BY_POINT + j]
    return squares


@kernel("UniTuple(f8[::1], 2)(f8[:, :, :, ::1], f8[:, :, :, ::1], i8[::1], f8[:, ::1], f8, i8)")
def fit_points(
    cameras: np.ndarray,
    bearings: np.ndarray,
    anchors: np.ndarray,
    points: np.ndarray,
    pull: float,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Refine `points` in place by Gauss-Newton, pulled towards the typical depth by `pull`.

    Returns each one's RMS residual, and its inverse depth's deviation per radian of noise.
    """
    rows = np.empty((2 * cameras.shape[0] * cameras.shape[1], _COLUMNS))
    H, g = np.empty((3, 3)), np.empty(3)
    errors_rad, deviations = np.empty(len(points)), np.empty(len(points))
    for track in range(len(points)):
        point = points[track]
        for step in range(steps + 1):
            count = _linearise(cameras, bearings[track], anchors[track], point, rows)
            squares = _point_system(rows, count, point[2], pull, H, g)
            cholesky(H, 3)
            errors_rad[track], deviations[track] = math.sqrt(squares / count), 1 / H[2, 2]
            if step < steps:
                solve_factored(H, g, 3)
                store(point, plus(vector(point), vector(g), 1.0))
    return errors_rad, deviations


@kernel(
    "void(f8[:, :, :, ::1], f8[:, :, :, ::1], i8[::1], f8[:, ::1], f8, f8[::1], i8[::1], "
    "f8[:, ::1], f8[::1])"
)
def add_information(
    cameras: np.ndarray,
    bearings: np.ndarray,
    anchors: np.ndarray,
    points: np.ndarray,
    pull: float,
    weights: np.ndarray,
    places: np.ndarray,
    information: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add the tracks' normal equations to a system whose first unknowns are the poses' errors.

    A landmark whose place is negative is eliminated by its Schur complement, as in the MSCKF.
    Any other is the three unknowns that start at its place.
    """
    size = 6 * len(cameras)
    rows = np.empty((2 * cameras.shape[0] * cameras.shape[1], _COLUMNS))
    H, g, coupling, solved = np.empty((3, 3)), np.empty(3), np.empty((3, size)), np.empty(3)
    for track in range(len(points)):
        weight, place, anchor = weights[track], places[track], anchors[track]
        count = _linearise(cameras, bearings[track], anchor, points[track], rows)
        _point_system(rows, count, points[track, 2], pull if place < 0 else 0.0, H, g)
        coupling[:] = 0.0
        for k in range(count):
            row, a, b = rows[k], 6 * anchor, 6 * int(rows[k, _POSE])
            for i in range(6 if a != b else 0):
                slope = weight * row[_BY_ANCHOR + i]
                gradient[a + i] += slope * row[_RESIDUAL]
                gradient[b + i] -= slope * row[_RESIDUAL]
                for j in range(3):
                    coupling[j, a + i] += slope * row[_BY_POINT + j]
                    coupling[j, b + i] -= slope * row[_BY_POINT + j]
                for j in range(6):
                    product = slope * row[_BY_ANCHOR + j]
                    information[a + i, a + j] += product
                    information[b + i, b + j] += product
                    information[a + i, b + j] -= product
                    information[b + i, a + j] -= product
        if place >= 0:
            for j in range(3):
                gradient[place + j] += weight * g[j]
                for i in range(3):
                    information[place + i, place + j] += weight * H[max(i, j), min(i, j)]
                for i in range(size):
                    information[place + j, i] += coupling[j, i]
                    information[i, place + j] += coupling[j, i]
            continue
        cholesky(H, 3)
        for i in range(size):
            store(solved, column(coupling, i))
            solve_factored(H, solved, 3)
            gradient[i] -= dot(vector(solved), vector(g))
            factors = scaled(vector(solved), 1 / weight)
            for j in range(size):
                information[i, j] -= dot(factors, column(coupling, j))


@kernel("f8[:, :, ::1](f8[:, ::1], f8[:, ::1], f8[:, ::1])")
def move_anchor(old: np.ndarray, new: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Restate `points` in place, from camera pose `old` to `new`.

    Returns Jacobians (tracks, 3, 9) by the old point and then the old pose's error. That by the
    new pose's error is minus the latter.
    """
    jacobians, row = np.empty((len(points), 3, 9)), np.empty(_COLUMNS)
    baseline = plus(column(old, 3), column(new, 3), -1.0)
    for track in range(len(points)):
        point, rho = points[track], points[track, 2]
        w = _scaled_position(old, point)
        x, y, z = unrotate(new, plus(w, column(new, 3), -rho))
        store(point, (x / z, y / z, rho / z))
        for i in range(3):
            slope = plus(scaled(column(new, i), 1.0 * (i < 2)), column(new, 2), -point[i])
            _chain(row, scaled(slope, 1 / z), w, old, baseline, rho)
            for j in range(9):
                jacobians[track, i, j] = row[_BY_POINT + j]
        jacobians[track, 2, 2] += 1 / z
    return jacobians
