"""The projections of wide-angle lenses, between rays and the normalised image plane.

Kalibr's three are special cases of one. It moves a point on the unit sphere by `xi` along the axis,
and then applies the extended unified model with `alpha` and `beta`. See Usenko et al., "The Double
Sphere Camera Model", 2018.
"""

from dataclasses import dataclass

import numpy as np

# Each `camera_model` of Kalibr's, with the parameters that come before fx in its `intrinsics`.
MODEL_PARAMETERS = {
    "pinhole": (),
    "omni": ("xi",),  # the unified model, which is also named after Mei
    "ds": ("xi", "alpha"),  # the double sphere model
    "eucm": ("alpha", "beta"),  # the extended unified model
}


@dataclass(frozen=True)
class Projection:
    """A camera model of `MODEL_PARAMETERS`. The parameters that it lacks keep their defaults."""

    model: str = "pinhole"
    xi: float = 0.0
    alpha: float = 0.0
    beta: float = 1.0

    @property
    def is_pinhole(self) -> bool:
        return self.model == "pinhole"

    def to_plane(self, p_cam: np.ndarray) -> np.ndarray:
        """Project points (N, 3) to the plane (N, 2), or to NaN where the model is not valid."""
        xi, alpha = self.xi, self.alpha
        x, y, z = p_cam.T
        r2 = x * x + y * y
        distance = np.sqrt(r2 + z * z)
        moved_z = z + xi * distance
        moved_distance = np.sqrt(self.beta * r2 + moved_z * moved_z)
        # Past either bound, two rays would share a point of the plane.
        w = min(alpha, 1 - alpha) / max(alpha, 1 - alpha)
        valid = (distance + xi * z > 0) & (moved_z > -w * moved_distance)
        depth = np.where(valid, alpha * moved_distance + (1 - alpha) * moved_z, np.nan)
        return p_cam[:, :2] / depth[:, None]

    def from_plane(self, points: np.ndarray) -> np.ndarray:
        """Unproject points of the plane (N, 2) to unit rays (N, 3), or to NaN if there is none."""
        xi, alpha, beta = self.xi, self.alpha, self.beta
        r2 = (points * points).sum(axis=1)
        with np.errstate(invalid="ignore"):  # outside the image circle, a root is not real
            root = np.sqrt(1 - (2 * alpha - 1) * beta * r2)
            z = (1 - alpha * alpha * beta * r2) / (alpha * root + 1 - alpha)
            reach = (z * xi + np.sqrt(z * z + (1 - xi * xi) * r2)) / (z * z + r2)
        reach[reach <= 0] = np.nan  # the sphere is behind the centre of projection
        return np.column_stack([points * reach[:, None], z * reach - xi])
