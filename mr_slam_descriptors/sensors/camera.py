"""The camera models, which convert between pixels and unit bearings."""

import math
from dataclasses import dataclass, field

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.vectors import norm, scaled, store
from mr_slam_descriptors.sensors.projection import Projection

# A pixel counts as at least this angle. Calibrations and stamps are not good for less, so the
# odometry would trust a camera of high resolution too much.
_MIN_PIXEL_RAD = 0.002
# A wide-angle projection may reach past 90 degrees from the axis. The odometry cannot, because it
# parametrises landmarks on the plane z = 1, so such a camera sees only up to this angle.
_MIN_BEARING_Z = math.cos(math.radians(85))


@dataclass(frozen=True)
class Camera:
    """A camera's projection, its radial-tangential or equidistant distortion, and its pose."""

    T_imu_cam: np.ndarray  # (4, 4)
    size: tuple[int, int]  # width, height
    intrinsics: np.ndarray  # (4,): fx fy cx cy
    # This is OpenCV's k1 k2 p1 p2, with or without k3 to k6. An equidistant lens has k1 to k4.
    distortion: np.ndarray
    equidistant: bool = False
    projection: Projection = field(default_factory=Projection)  # applied before the distortion

    @property
    def pixel_rad(self) -> float:
        """The angle of one pixel at the centre, which turns thresholds in pixels into angles."""
        return max((1 + self.projection.xi) / float(self.intrinsics[0]), _MIN_PIXEL_RAD)

    def pixels(self, p_cam: np.ndarray) -> np.ndarray:
        """Project points (N, 3) to pixels (N, 2). Points that the camera cannot see give NaN."""
        if not self.projection.is_pinhole:
            points = self.projection.to_plane(p_cam)
            points[~self._sees(p_cam, points)] = np.nan
            p_cam = np.column_stack([points, np.ones(len(points))])
        return _project(p_cam, self.intrinsics, self.distortion, self.equidistant)

    def bearings(self, pixels: np.ndarray) -> np.ndarray:
        """Unproject pixels (N, 2) to unit rays (N, 3), or to NaN where the model has no inverse."""
        bearings = _unproject(pixels, self.intrinsics, self.distortion, self.equidistant)
        if not self.projection.is_pinhole:
            points = bearings[:, :2] / bearings[:, 2:]
            bearings = self.projection.from_plane(points)
            bearings[~self._sees(bearings, points)] = np.nan
        return bearings

    def _sees(self, p_cam: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return which rays (N, 3) a wide-angle lens sees, given their undistorted points (N, 2).

        Its view also ends where the radial distortion r (1 + k1 r^2 + k2 r^4) stops rising.
        """
        k1, k2 = self.distortion[:2]
        # The derivative is zero where 1 / r^2 solves a quadratic, and first at its larger root.
        discriminant = 9 * k1 * k1 - 20 * k2
        inverse_max_r2 = (math.sqrt(discriminant) - 3 * k1) / 2 if discriminant > 0 else 0.0
        in_front = p_cam[:, 2] > _MIN_BEARING_Z * np.linalg.norm(p_cam, axis=1)
        return in_front & ((points * points).sum(axis=1) * inverse_max_r2 < 1)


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
