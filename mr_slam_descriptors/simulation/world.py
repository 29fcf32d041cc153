"""A hall with boxes along its walls, painted at random, and what a camera sees of it."""

from dataclasses import dataclass

import cv2
import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel

_HALL_M = np.array([14.0, 11.0, 4.0])
_CLEAR_M = np.array([4.3, 3.0])  # half the size of the floor in the middle, which is kept free
_BOXES = 14
_TEXELS_PER_M = 60
_PAINTING_PX = int(_HALL_M.max() * _TEXELS_PER_M) + 2
_SHAPES_PER_PAINTING = 3500
_STREET_M = np.array([14.0, 25.0])  # half its width, and its height
_STREET_END_M, _HOUSE_SPACING_M = 60.0, 12.0
_STREET_TEXELS_PER_M = 12  # a finer texture would alias, as it is seen from afar


@dataclass(frozen=True)
class World:
    """A textured hall to render images of. The origin is the middle of the floor.

    Each of the six directions that a surface can face has its own texture, called a painting.
    """

    boxes: np.ndarray  # (B, 2, 3): low and high corners; the first is the hall
    paintings: np.ndarray  # (6 * side, side) uint8
    texels_per_m: float = _TEXELS_PER_M

    @classmethod
    def generate(cls, seed: int) -> "World":
        """Return a hall whose boxes and textures are drawn from the seed."""
        rng, half = np.random.default_rng(seed), _HALL_M[:2] / 2
        boxes = [[[*-half, 0.0], [*half, _HALL_M[2]]]]
        while len(boxes) <= _BOXES:
            centre, reach = rng.uniform(-half, half), rng.uniform(0.3, 0.9, 2)
            if (np.abs(centre) - reach > _CLEAR_M).any():
                boxes.append([[*centre - reach, 0.0], [*centre + reach, rng.uniform(0.8, 3.5)]])
        return cls(np.array(boxes), np.vstack([_paint(rng) for _ in range(6)]))

    @classmethod
    def street(cls, seed: int, length_m: float) -> "World":
        """Return a straight street along the x axis, between houses of all sizes."""
        rng, end_m = np.random.default_rng(seed), length_m + _STREET_END_M
        boxes = [[[-10.0, -_STREET_M[0], 0.0], [end_m, *_STREET_M]]]
        for x in np.arange(0, end_m, _HOUSE_SPACING_M):
            front, back = np.sort(rng.choice([-1, 1]) * np.array([rng.uniform(5, 9), _STREET_M[0]]))
            boxes.append([[x, front, 0.0], [x + rng.uniform(4, 12), back, rng.uniform(2, 10)]])
        return cls(np.array(boxes), cls.generate(seed).paintings, _STREET_TEXELS_PER_M)

    def render(self, T_world_cam: np.ndarray, rays_cam: np.ndarray) -> np.ndarray:
        """Return the grey image (H, W) that a camera sees along its rays (3, H, W)."""
        rays = T_world_cam[:3, :3].astype(np.float32) @ rays_cam.reshape(3, -1)
        boxes = (self.boxes - T_world_cam[:3, 3]).astype(np.float32)
        texels = _trace(boxes, rays, self.texels_per_m).reshape(2, *rays_cam.shape[1:])
        return cv2.remap(self.paintings, texels[0], texels[1], cv2.INTER_LINEAR)


def _paint(rng: np.random.Generator) -> np.ndarray:
    """Return a texture of overlapping triangles of all sizes, with the small ones on top."""
    painting = np.full((_PAINTING_PX, _PAINTING_PX), 128, np.uint8)
    sizes_px = np.sort(6 / rng.uniform(0.003, 1, _SHAPES_PER_PAINTING) ** 0.55)[::-1]
    for size_px in sizes_px:
        corners = rng.uniform(0, _PAINTING_PX, 2) + size_px * rng.normal(size=(3, 2))
        cv2.fillConvexPoly(painting, corners.astype(np.int32), [rng.uniform(20, 235)], cv2.LINE_AA)
    return cv2.GaussianBlur(painting, (0, 0), 0.9)


@kernel("f4[:, ::1](f4[:, :, ::1], f4[:, ::1], f4)")
def _trace(boxes: np.ndarray, rays: np.ndarray, texels_per_m: float) -> np.ndarray:
    """Return the texel (2, N) that each ray from the origin hits, found by the slab method."""
    count = rays.shape[1]
    reach, faced = np.full(count, np.inf, np.float32), np.zeros(count, np.int32)
    inverse_rays = np.empty_like(rays)
    for axis in range(3):
        for i in range(count):
            inverse_rays[axis, i] = np.float32(1) / rays[axis, i]
    for box in range(len(boxes)):
        (x0, y0, z0), (x1, y1, z1) = boxes[box, 0], boxes[box, 1]
        for i in range(count):
            a, b, c = inverse_rays[0, i], inverse_rays[1, i], inverse_rays[2, i]
            x, y, z = min(x0 * a, x1 * a), min(y0 * b, y1 * b), min(z0 * c, z1 * c)
            far_x, far_y, far_z = max(x0 * a, x1 * a), max(y0 * b, y1 * b), max(z0 * c, z1 * c)
            leave = min(far_x, far_y, far_z)
            if box == 0:  # seen from inside
                x, y, z = far_x, far_y, far_z
            meet = leave if box == 0 else max(x, y, z)
            hit = (meet > 0) & (meet <= leave) & (meet < reach[i])
            faced[i] = (0 if meet == x else 1 if meet == y else 2) if hit else faced[i]
            reach[i] = meet if hit else reach[i]
    texels = np.empty((2, count), np.float32)
    for i in range(count):
        across, down = (faced[i] + 1) % 3, (faced[i] + 2) % 3
        painting = 2 * faced[i] + (1 if rays[faced[i], i] > 0 else 0)
        texels[0, i] = (reach[i] * rays[across, i] - boxes[0, 0, across]) * texels_per_m
        texels[1, i] = (reach[i] * rays[down, i] - boxes[0, 0, down]) * texels_per_m
        for axis in range(2):  # a long surface repeats its painting
            texels[axis, i] -= _PAINTING_PX * np.trunc(texels[axis, i] / _PAINTING_PX)
        texels[1, i] += painting * _PAINTING_PX
    return texels
