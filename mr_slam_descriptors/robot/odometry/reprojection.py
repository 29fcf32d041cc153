"""How a landmark appears from the window's poses: its fit, and what that says of the poses.

A landmark is (x, y, inverse depth): the ray (x, y, 1) of the first camera at its anchor pose. A
residual is the angle from the predicted ray to the observed one, along two perpendicular axes,
which serves every lens.

Shapes: `cameras` (poses, cameras, 4, 4) holds T_odom_cam, `bearings` is (tracks, poses, cameras,
3) with NaN where unobserved, `anchors` (tracks,) indexes poses, `points` is (tracks, 3), and
`lenses` is (cameras, terms), as in `lens_error`.
"""

import math

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.vectors import (
    Vector,
    accumulate,
    cholesky,
    column,
    cross,
    dot,
    norm,
    plus,
    rescale,
    rotate,
    scaled,
    solve_factored,
    store,
    unrotate,
    vector,
)
from mr_slam_descriptors.robot.odometry import lens_error

TYPICAL_INVERSE_DEPTH = 0.25  # 1/m; it holds a landmark only where there is no parallax

# Columns of a row of `_linearise`. The observing pose's Jacobian is minus the anchor's.
_RESIDUAL, _BY_POINT, _BY_ANCHOR, _POSE, _CAMERA, _BY_LENS = 0, 1, 4, 10, 11, 12
_COLUMNS = _BY_LENS + lens_error.SIZE
_TRACKS = "f8[:, :, :, ::1], f8[:, ::1], f8[:, :, :, ::1], i8[::1], f8[:, ::1], f8"


@kernel_part
def _scaled_position(anchor: np.ndarray, point: np.ndarray) -> Vector:
    """The landmark's position times its inverse depth, which is finite even at infinity."""
    return plus(rotate(anchor, (point[0], point[1], 1.0)), column(anchor, 3), point[2])


@kernel_part
def _chain(
    row: np.ndarray, slope: Vector, w: Vector, anchor: np.ndarray, baseline: Vector, rho: float
) -> None:
    """Fill in a row's Jacobians, given its slope along the ray from the observer to `w`."""
    row[1], row[2] = dot(slope, column(anchor, 0)), dot(slope, column(anchor, 1))
    row[3] = dot(slope, baseline)
    row[4], row[5], row[6] = cross(w, slope)
    row[7], row[8], row[9] = scaled(slope, rho)


@kernel_part
def _linearise(
    cameras: np.ndarray,
    lenses: np.ndarray,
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
            ray = unrotate(T, plus(w, column(T, 3), -rho))
            nearness = 1 / norm(ray)
            ray = scaled(ray, nearness)
            across = scaled((ray[2], 0.0, -ray[0]), 1 / math.sqrt(1 - ray[1] ** 2))
            seen = lens_error.corrected(vector(bearings[pose, camera]), lenses[camera])
            baseline = plus(column(anchor, 3), column(T, 3), -1.0)
            for axis in (across, cross(ray, across)):
                row = rows[count]
                row[_RESIDUAL], row[_POSE], row[_CAMERA] = dot(axis, seen), pose, camera
                _chain(row, scaled(rotate(T, axis), nearness), w, anchor, baseline, rho)
                # At the predicted ray: at the observed one, noise would bias the zoom.
                lens_error.write_slopes(ray, scaled(axis, -1.0), row[_BY_LENS:])
                count += 1
    return count


@kernel_part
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


@kernel(f"UniTuple(f8[::1], 2)({_TRACKS}, i8)")
def fit_points(
    cameras: np.ndarray,
    lenses: np.ndarray,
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
            count = _linearise(cameras, lenses, bearings[track], anchors[track], point, rows)
            squares = _point_system(rows, count, point[2], pull, H, g)
            cholesky(H, 3)
            errors_rad[track], deviations[track] = math.sqrt(squares / count), 1 / H[2, 2]
            if step < steps:
                solve_factored(H, g, 3)
                store(point, plus(vector(point), vector(g), 1.0))
    return errors_rad, deviations


@kernel(f"Tuple((f8[:, ::1], f8[:, :, ::1], f8[:, :, ::1]))({_TRACKS}, f8[::1])")
def stack_rows(
    cameras: np.ndarray,
    lenses: np.ndarray,
    bearings: np.ndarray,
    anchors: np.ndarray,
    points: np.ndarray,
    pull: float,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weighted least-squares problem of the tracks, with each landmark's part rotated out.

    Columns are the lenses' terms, the poses' errors, and last the residual. Returns the rows J,
    and for each track the upper triangle U (3, 3) and the coupling W (3, columns), such that the
    normal equations are J'J, U'W and U'U. So J'J - W'W eliminates a landmark, as the MSCKF does.
    """
    first_pose = lenses.size
    columns = first_pose + 6 * len(cameras) + 1
    observations = 0
    for value in bearings.ravel()[::3]:
        observations += not math.isnan(value)
    J, U = np.zeros((2 * observations, columns)), np.zeros((len(points), 3, 3))
    W, top = np.zeros((len(points), 3, columns)), 0
    rows = np.empty((2 * cameras.shape[0] * cameras.shape[1], _COLUMNS))
    H, g = np.empty((3, 3)), np.empty(3)
    for track in range(len(points)):
        count = _linearise(cameras, lenses, bearings[track], anchors[track], points[track], rows)
        _point_system(rows, count, points[track, 2], pull, H, g)
        cholesky(H, 3)
        gain, coupling = math.sqrt(weights[track]), W[track]
        for k in range(count):
            row, spread = rows[k], J[top + k]
            for i in range(lens_error.SIZE):
                spread[lens_error.SIZE * int(row[_CAMERA]) + i] = gain * row[_BY_LENS + i]
            for i in range(6):
                spread[first_pose + 6 * anchors[track] + i] += gain * row[_BY_ANCHOR + i]
                spread[first_pose + 6 * int(row[_POSE]) + i] -= gain * row[_BY_ANCHOR + i]
            spread[-1] = gain * row[_RESIDUAL]
            for i in range(3):
                accumulate(coupling[i], spread, row[_BY_POINT + i])
        top += count
        for i in range(3):  # forward substitution
            coupling[i, -1] = gain * g[i]
            for j in range(i):
                accumulate(coupling[i], coupling[j], -H[i, j])
            rescale(coupling[i], 1 / H[i, i])
            for j in range(i, 3):
                U[track, i, j] = gain * H[j, i]
    return J, U, W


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
