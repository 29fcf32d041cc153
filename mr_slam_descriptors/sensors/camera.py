"""The camera models, which convert between pixels and unit bearings."""

import math
from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.vectors import norm, scaled, store

# A pixel counts as at least this angle. Calibrations and stamps are not good for less, so the
# odometry would trust a camera of high resolution too much.
_MIN_PIXEL_RAD = 0.002


@dataclass(frozen=True)
class Camera:
    """A pinhole camera with radial-tangential or equidistant distortion, and its extrinsics."""

    T_imu_cam: np.ndarray  # (4, 4)
    size: tuple[int, int]  # width, height
    intrinsics: np.ndarray  # (4,): fx fy cx cy
    # This is OpenCV's k1 k2 p1 p2, with or without k3 to k6. An equidistant lens has k1 to k4.
    distortion: np.ndarray
    equidistant: bool = False

    @property
    def pixel_rad(self) -> float:
        """The angle of one pixel, which turns thresholds in pixels into angles."""
        return max(1 / float(self.intrinsics[0]), _MIN_PIXEL_RAD)

    def pixels(self, p_cam: np.ndarray) -> np.ndarray:
        """Project points (N, 3) to pixels (N, 2). Points behind the camera give NaN."""
        return _project(p_cam, self.intrinsics, self.distortion, self.equidistant)

    def bearings(self, pixels: np.ndarray) -> np.ndarray:
        """Unproject pixels (N, 2) to unit rays (N, 3), or to NaN where the model has no inverse."""
        return _unproject(pixels, self.intrinsics, self.distortion, self.equidistant)


@kernel_part
def _distort(x: float, y: float, k: np.ndarray, equidistant: bool) -> tuple[float, float]:
    """Apply the lens's distortion to normalised image coordinates."""
    r2 = x * x + y * y
    if equidistant:
        r = max(math.sqrt(r2), 1e-12)
        angle = math.atan(r)
        a2 = angle * angle
        gain = angle * (1 + a2 * (k[0] + a2 * (k[1] + a2 * (k[2] + a2 * k[3])))) / r
        return gain * x, gain * y
    gain = 1 + r2 * (k[0] + r2 * k[1])
    if len(k) > 4:
        gain = (gain + r2**3 * k[4]) / (1 + r2 * (k[5] + r2 * (k[6] + r2 * k[7])))
    return (
        gain * x + 2 * k[2] * x * y + k[3] * (r2 + 2 * x * x),
        gain * y + 2 * k[3] * x * y + k[2] * (r2 + 2 * y * y),
    )


@kernel("f8[:, ::1](f8[:, :], f8[:], f8[:], b1)")
def _project(p_cam: np.ndarray, K: np.ndarray, k: np.ndarray, equidistant: bool) -> np.ndarray:
    pixels = np.empty((len(p_cam), 2))
    for i in range(len(p_cam)):
        z = p_cam[i, 2] if p_cam[i, 2] > 0 else np.nan
        x, y = _distort(p_cam[i, 0] / z, p_cam[i, 1] / z, k, equidistant)
        pixels[i, 0], pixels[i, 1] = K[0] * x + K[2], K[1] * y + K[3]
    return pixels


@kernel("f8[:, ::1](f8[:, :], f8[:], f8[:], b1)")
def _unproject(pixels: np.ndarray, K: np.ndarray, k: np.ndarray, equidistant: bool) -> np.ndarray:
    """Invert `_distort` by Newton's method, with finite differences so as to serve every lens."""
    bearings, step = np.empty((len(pixels), 3)), 1e-6
    for i in range(len(pixels)):
        goal_x, goal_y = (pixels[i, 0] - K[2]) / K[0], (pixels[i, 1] - K[3]) / K[1]
        x, y = goal_x, goal_y
        ray = (np.nan, np.nan, np.nan)
        for _ in range(20):
            u, v = _distort(x, y, k, equidistant)
            residual_u, residual_v = goal_x - u, goal_y - v
            if abs(residual_u) + abs(residual_v) < 1e-8:
                ray = (x, y, 1.0)
                break
            ux, vx = _distort(x + step, y, k, equidistant)
            uy, vy = _distort(x, y + step, k, equidistant)
            gain = step / ((ux - u) * (vy - v) - (uy - u) * (vx - v))
            x += gain * ((vy - v) * residual_u - (uy - u) * residual_v)
            y += gain * ((ux - u) * residual_v - (vx - v) * residual_u)
        store(bearings[i], scaled(ray, 1 / norm(ray)))
    return bearings
