"""A calibrated camera: between pixels and unit bearings."""

import math
from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.vectors import norm, scaled, store


@dataclass(frozen=True)
class Camera:
    T_imu_cam: np.ndarray  # (4, 4)
    size: tuple[int, int]  # width, height
    intrinsics: np.ndarray  # (4,): fx fy cx cy
    distortion: (
        np.ndarray
    )  # k1 k2 p1 p2, then k3 to k6 or none, as OpenCV's; or equidistant k1 to k4
    equidistant: bool = False

    @property
    def pixel_rad(self) -> float:
        """The angle of one pixel, but no finer than a calibration or a time stamp is good for."""
        return max(1 / float(self.intrinsics[0]), 0.002)

    def pixels(self, p_cam: np.ndarray) -> np.ndarray:
        """Where points (N, 3) appear. NaN for those behind the camera."""
        return _project(p_cam, self.intrinsics, self.distortion, self.equidistant)

    def bearings(self, pixels: np.ndarray) -> np.ndarray:
        """Unit rays through pixels (N, 2). NaN where the lens model has no inverse."""
        return _unproject(pixels, self.intrinsics, self.distortion, self.equidistant)


@kernel_part
def _distort(x: float, y: float, k: np.ndarray, equidistant: bool) -> tuple[float, float]:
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
    """Newton's method on `_distort`, with finite differences so that it serves every lens."""
    bearings, step = np.empty((len(pixels), 3)), 1e-6
    for i in range(len(pixels)):
        goal_x, goal_y = (pixels[i, 0] - K[2]) / K[0], (pixels[i, 1] - K[3]) / K[1]
        x, y, ray = goal_x, goal_y, (np.nan, np.nan, np.nan)
        for _ in range(20):
            u, v = _distort(x, y, k, equidistant)
            miss_u, miss_v = goal_x - u, goal_y - v
            if abs(miss_u) + abs(miss_v) < 1e-8:
                ray = (x, y, 1.0)
                break
            ux, vx = _distort(x + step, y, k, equidistant)
            uy, vy = _distort(x, y + step, k, equidistant)
            gain = step / ((ux - u) * (vy - v) - (uy - u) * (vx - v))
            x += gain * ((vy - v) * miss_u - (uy - u) * miss_v)
            y += gain * ((ux - u) * miss_v - (vx - v) * miss_u)
        store(bearings[i], scaled(ray, 1 / norm(ray)))
    return bearings
