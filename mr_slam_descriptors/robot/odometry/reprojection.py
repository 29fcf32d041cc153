"""Reprojection residuals of landmarks in the window's cameras, and their Jacobians.

A landmark is in anchored inverse depth: (x, y, rho) is the point at depth 1 / rho on the ray
(x, y, 1) of the first camera at the landmark's anchor clone. A residual is the angle from the
predicted ray to the observed one along two perpendicular axes, which serves every lens model.

The kernels share these arguments:

- `cameras` (clones, cameras, 4, 4) holds each T_odom_cam.
- `calibration` (cameras, terms) is described in `calibration_error`.
- `bearings` (tracks, clones, cameras, 6) holds the observations, and NaN where there is none.
- `anchors` (tracks,) holds the index of each landmark's anchor clone.
- `points` (tracks, 3) holds the landmarks.
- `depth_prior` is the weight of a prior that draws rho towards `TYPICAL_INVERSE_DEPTH`.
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
from mr_slam_descriptors.robot.odometry.calibration_error import (
    CALIBRATION_TERMS,
    corrected_bearing,
    write_calibration_jacobian,
)

# In 1/m. A landmark stays here if it has no parallax.
TYPICAL_INVERSE_DEPTH = 0.25

# These are the columns of a row that `_linearise` writes. `_POSE` and `_CAMERA` hold the observer's
# indices. The Jacobian by the observing pose is minus that by the anchor pose, so it is not stored.
_RESIDUAL, _BY_POINT, _BY_ANCHOR, _POSE, _CAMERA, _BY_CALIBRATION = 0, 1, 4, 10, 11, 12
_COLUMNS = _BY_CALIBRATION + CALIBRATION_TERMS
_TRACK_TYPES = "f8[:, :, :, ::1], f8[:, ::1], f8[:, :, :, ::1], i8[::1], f8[:, ::1], f8"


@kernel_part
def _scaled_position(anchor: np.ndarray, point: np.ndarray) -> Vector:
    """Return the landmark's position times its inverse depth, which is finite even at infinity."""
    return plus(rotate(anchor, (point[0], point[1], 1.0)), column(anchor, 3), point[2])


@kernel_part
def _write_jacobians(
    row: np.ndarray,
    by_ray: Vector,
    scaled_p_odom: Vector,
    anchor: np.ndarray,
    baseline: Vector,
    rho: float,
) -> None:
    """Write a scalar's Jacobians by the landmark and by the anchor pose, using the chain rule.

    `by_ray` is the scalar's gradient by the ray from the observer to the landmark, in the odometry
    frame and scaled by rho. `baseline` leads from the observer to the anchor.
    """
    row[1], row[2] = dot(by_ray, column(anchor, 0)), dot(by_ray, column(anchor, 1))
    row[3] = dot(by_ray, baseline)
    row[4], row[5], row[6] = cross(scaled_p_odom, by_ray)
    row[7], row[8], row[9] = scaled(by_ray, rho)


@kernel_part
def _linearise(
    cameras: np.ndarray,
    calibration: np.ndarray,
    bearings: np.ndarray,
    anchor_index: int,
    point: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Write two rows of residual and Jacobians per observation of a landmark. Return the count."""
    anchor, rho = cameras[anchor_index, 0], point[2]
    count = 0
    scaled_p_odom = _scaled_position(anchor, point)
    for pose in range(len(cameras)):
        for camera in range(cameras.shape[1]):
            if math.isnan(bearings[pose, camera, 0]):
                continue
            T = cameras[pose, camera]
            ray = unrotate(T, plus(scaled_p_odom, column(T, 3), -rho))
            inverse_norm = 1 / norm(ray)
            ray = scaled(ray, inverse_norm)
            across = scaled((ray[2], 0.0, -ray[0]), 1 / math.sqrt(1 - ray[1] ** 2))
            observation = bearings[pose, camera]
            observed = corrected_bearing(observation, calibration[camera])
            baseline = plus(column(anchor, 3), column(T, 3), -1.0)
            for axis in (across, cross(ray, across)):
                row = rows[count]
                row[_RESIDUAL], row[_POSE], row[_CAMERA] = dot(axis, observed), pose, camera
                _write_jacobians(
                    row, scaled(rotate(T, axis), inverse_norm), scaled_p_odom, anchor, baseline, rho
                )
                # This is taken at the predicted ray. At the observed one, noise would bias the
                # focal length.
                write_calibration_jacobian(
                    ray, observation, scaled(axis, -1.0), row[_BY_CALIBRATION:]
                )
                count += 1
    return count


@kernel_part
def _landmark_normal_equations(
    rows: np.ndarray, count: int, rho: float, depth_prior: float, H: np.ndarray, g: np.ndarray
) -> float:
    """Write one landmark's normal equations into H's lower triangle and g, with the poses fixed.

    Return the sum of its squared residuals.
    """
    H[:], g[:] = 0.0, 0.0
    H[2, 2], g[2] = depth_prior, depth_prior * (TYPICAL_INVERSE_DEPTH - rho)
    squares = 0.0
    for k in range(count):
        squares += rows[k, _RESIDUAL] ** 2
        for i in range(3):
            g[i] += rows[k, _BY_POINT + i] * rows[k, _RESIDUAL]
            for j in range(i + 1):
                H[i, j] += rows[k, _BY_POINT + i] * rows[k, _BY_POINT + j]
    return squares


@kernel("f8[:, ::1](f8[:, :, :, ::1], f8[:, :, :, ::1], i8[::1], f8)")
def rough_points(
    cameras: np.ndarray, bearings: np.ndarray, anchors: np.ndarray, depth_prior: float
) -> np.ndarray:
    """Return landmarks on their anchors' rays, with inverse depths by linear least squares."""
    points = np.empty((len(bearings), 3))
    for track in range(len(points)):
        anchor, (x, y, z) = cameras[anchors[track], 0], vector(bearings[track, anchors[track], 0])
        ray = rotate(anchor, (x / z, y / z, 1.0))
        weighted, weight = depth_prior * TYPICAL_INVERSE_DEPTH, depth_prior
        for pose in range(len(cameras)):
            for camera in range(cameras.shape[1]):
                if not math.isnan(bearings[track, pose, camera, 0]):
                    T = cameras[pose, camera]
                    observed = rotate(T, vector(bearings[track, pose, camera]))
                    across = cross(observed, plus(column(anchor, 3), column(T, 3), -1.0))
                    weighted -= dot(across, cross(observed, ray))
                    weight += dot(across, across)
        store(points[track], (x / z, y / z, weighted / weight))
    return points


@kernel(f"UniTuple(f8[::1], 2)({_TRACK_TYPES}, i8)")
def fit_points(
    cameras: np.ndarray,
    calibration: np.ndarray,
    bearings: np.ndarray,
    anchors: np.ndarray,
    points: np.ndarray,
    depth_prior: float,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Refine the landmarks in place by `steps` Gauss-Newton iterations, with the poses fixed.

    Return each one's RMS residual, and its inverse depth's standard deviation per radian of noise.
    """
    rows = np.empty((2 * cameras.shape[0] * cameras.shape[1], _COLUMNS))
    H, g = np.empty((3, 3)), np.empty(3)
    residuals_rad, sigmas = np.empty(len(points)), np.empty(len(points))
    for track in range(len(points)):
        point = points[track]
        for step in range(steps + 1):
            count = _linearise(cameras, calibration, bearings[track], anchors[track], point, rows)
            squares = _landmark_normal_equations(rows, count, point[2], depth_prior, H, g)
            cholesky(H, 3)
            residuals_rad[track], sigmas[track] = math.sqrt(squares / count), 1 / H[2, 2]
            if step < steps:
                solve_factored(H, g, 3)
                store(point, plus(vector(point), vector(g), 1.0))
    return residuals_rad, sigmas


@kernel(f"Tuple((f8[:, ::1], f8[:, :, ::1], f8[:, :, ::1]))({_TRACK_TYPES}, f8[::1])")
def stack_jacobians(
    cameras: np.ndarray,
    calibration: np.ndarray,
    bearings: np.ndarray,
    anchors: np.ndarray,
    points: np.ndarray,
    depth_prior: float,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Build the tracks' weighted least-squares problem, ready for marginalising the landmarks.

    The columns are the calibration's terms, the clones' errors, and last the residual. Return the
    stacked rows J, and for each track an upper triangle U (3, 3) and a coupling W (3, columns). The
    blocks of the normal equations are J'J, U'W and U'U. The Schur complement J'J - W'W eliminates a
    landmark, which is equivalent to the MSCKF's nullspace projection.
    """
    first_pose = calibration.size
    columns = first_pose + 6 * len(cameras) + 1
    observations = 0
    for value in bearings.ravel()[::6]:
        if not math.isnan(value):
            observations += 1
    J = np.zeros((2 * observations, columns))
    U, W = np.zeros((len(points), 3, 3)), np.zeros((len(points), 3, columns))
    top = 0  # the first row of J that belongs to the current track
    rows = np.empty((2 * cameras.shape[0] * cameras.shape[1], _COLUMNS))
    H, g = np.empty((3, 3)), np.empty(3)
    for track in range(len(points)):
        count = _linearise(
            cameras, calibration, bearings[track], anchors[track], points[track], rows
        )
        _landmark_normal_equations(rows, count, points[track, 2], depth_prior, H, g)
        cholesky(H, 3)
        sqrt_weight, coupling = math.sqrt(weights[track]), W[track]
        for k in range(count):
            row, full_row = rows[k], J[top + k]
            for i in range(CALIBRATION_TERMS):
                full_row[CALIBRATION_TERMS * int(row[_CAMERA]) + i] = (
                    sqrt_weight * row[_BY_CALIBRATION + i]
                )
            for i in range(6):
                full_row[first_pose + 6 * anchors[track] + i] += sqrt_weight * row[_BY_ANCHOR + i]
                full_row[first_pose + 6 * int(row[_POSE]) + i] -= sqrt_weight * row[_BY_ANCHOR + i]
            full_row[-1] = sqrt_weight * row[_RESIDUAL]
            for i in range(3):
                accumulate(coupling[i], full_row, row[_BY_POINT + i])
        top += count
        for i in range(3):  # forward substitution
            coupling[i, -1] = sqrt_weight * g[i]
            for j in range(i):
                accumulate(coupling[i], coupling[j], -H[i, j])
            rescale(coupling[i], 1 / H[i, i])
            for j in range(i, 3):
                U[track, i, j] = sqrt_weight * H[j, i]
    return J, U, W


@kernel("f8[:, :, ::1](f8[:, ::1], f8[:, ::1], f8[:, ::1])")
def move_anchor(old: np.ndarray, new: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Re-anchor the landmarks in place, from the camera pose `old` to the camera pose `new`.

    Return the Jacobians (tracks, 3, 9) of the new landmarks by the old ones, and then by the old
    pose's error. The Jacobian by the new pose's error is minus the latter.
    """
    jacobians, row = np.empty((len(points), 3, 9)), np.empty(_COLUMNS)
    baseline = plus(column(old, 3), column(new, 3), -1.0)
    for track in range(len(points)):
        point, rho = points[track], points[track, 2]
        scaled_p_odom = _scaled_position(old, point)
        x, y, z = unrotate(new, plus(scaled_p_odom, column(new, 3), -rho))
        store(point, (x / z, y / z, rho / z))
        for i in range(3):
            # The new landmark is (x, y, rho) / z, and only x and y are components of the ray.
            by_numerator = column(new, i) if i < 2 else (0.0, 0.0, 0.0)
            by_ray = plus(by_numerator, column(new, 2), -point[i])
            _write_jacobians(row, scaled(by_ray, 1 / z), scaled_p_odom, old, baseline, rho)
            for j in range(9):
                jacobians[track, i, j] = row[_BY_POINT + j]
        jacobians[track, 2, 2] += 1 / z
    return jacobians
