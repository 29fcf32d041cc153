"""Cuts matching patches from real images with known projections, and so with true parallax.

A corner that matches along its epipolar line in the nearest view is triangulated. It then counts
in every view that has a similar corner where it projects, if there are three or more.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.learning.descriptor.sources.images import find_corners, unit_sift
from mr_slam_descriptors.learning.descriptor.sources.patch_set import PatchSet
from mr_slam_descriptors.numerics.geometry import inverse, pose, transform, unit
from mr_slam_descriptors.numerics.pyramid import build_pyramid
from mr_slam_descriptors.recordings.images import read_grey
from mr_slam_descriptors.robot.descriptors.patches import cut_patches
from mr_slam_descriptors.sensors.camera import Camera

PROJECTIONS = "projections.txt"

# More corners in an image, and more neighbouring views, give more patches and take longer.
_CORNERS = 2500
_NEAREST_VIEWS = 12
_SIFT_SIDE_PX = 18  # a larger window is more distinctive, but changes more with the viewpoint
# Looser limits keep more of the hard matches, which teach the most, but also more wrong ones.
_MATCH_COSINE = 0.85  # of two SIFT descriptors, to triangulate a point
_VISIBLE_COSINE = 0.6  # of two SIFT descriptors, to add an observation to a point
_TOLERANCE_PX = 1.5  # from the epipolar line, or from the point's projection
_MAX_ANGLE_RAD = np.radians(30)  # from the view that found the point
_MIN_VIEWS = 3  # the third view catches a wrong match along the epipolar line
# A patch's side in the view that found the point, and its spread, are as robots cut them.
_SIDE_PX, _LOG_SCALE_ERROR = 46, 0.08


@dataclass(frozen=True)
class _View:
    image: np.ndarray
    camera: Camera
    T_cam_world: np.ndarray  # (4, 4)
    corners: np.ndarray  # (N, 2)
    sift: np.ndarray  # (N, 128)

    @property
    def centre(self) -> np.ndarray:
        return inverse(self.T_cam_world)[:3, 3]

    @property
    def rays_world(self) -> np.ndarray:
        return self.camera.bearings(self.corners) @ self.T_cam_world[:3, :3]


def read_posed_views(folder: Path, rng: np.random.Generator) -> PatchSet:
    """Triangulate the corners of a folder's images, and cut a patch at each observation."""
    views = [_load(folder / name, P) for name, P in _read_projections(folder / PROJECTIONS)]
    up_world = -unit(np.sum([view.T_cam_world[1, :3] for view in views], axis=0))
    centres = np.array([view.centre for view in views])
    unused = [np.ones(len(view.corners), bool) for view in views]
    sets = []
    for index, view in enumerate(views):
        near = np.argsort(np.linalg.norm(centres - view.centre, axis=1))[:_NEAREST_VIEWS]
        found, p_world = _triangulate(view, views[near[1]], np.flatnonzero(unused[index]))
        # For each neighbouring view and each point, this holds the corner that shows it, or -1.
        observations = np.array([_find_observations(views[i], view, found, p_world) for i in near])
        observations[:, (observations >= 0).sum(axis=0) < _MIN_VIEWS] = -1
        ranges_m = np.linalg.norm(p_world - view.centre, axis=1)
        sides_m = ranges_m * _SIDE_PX / view.camera.intrinsics[0]
        patches = []
        for i, corners in zip(near, observations, strict=True):
            seen = corners >= 0
            unused[i][corners[seen]] = False
            sides = sides_m[seen] * rng.lognormal(0, _LOG_SCALE_ERROR, seen.sum())
            patches.append(_cut(views[i], up_world, corners[seen], p_world[seen], sides))
        sets.append(PatchSet.labelled(np.concatenate(patches), np.nonzero(observations >= 0)[1]))
    return PatchSet.joined(sets)


def _read_projections(path: Path) -> list[tuple[str, np.ndarray]]:
    with as_input_error(path):
        lines = path.read_text("utf-8-sig").splitlines()
    projections = []
    for number, line in enumerate(map(str.strip, lines), start=1):
        if line and not line.startswith("#"):
            name, *cells = line.rsplit(maxsplit=12)
            complaint = f"{path}, line {number}: expected an image's name and its 3x4 projection"
            with as_input_error(complaint, ValueError, np.linalg.LinAlgError):
                P = np.asarray_chkfinite(cells, float).reshape(3, 4)
                # P is known only up to sign. Inverting it also refuses a singular matrix.
                sign = np.sign(np.linalg.det(np.linalg.inv(P[:, :3])))
                projections.append((name, sign * P))
    if len(projections) < _MIN_VIEWS:
        raise InputError(f"{path}: lists {len(projections)} views; a scene needs {_MIN_VIEWS}")
    return projections


def _load(path: Path, P: np.ndarray) -> _View:
    image = read_grey(path)
    K, R, centre = cv2.decomposeProjectionMatrix(P)[:3]
    intrinsics = K[[0, 1, 0, 1], [0, 1, 2, 2]] / K[2, 2]
    camera = Camera(np.eye(4), (image.shape[1], image.shape[0]), intrinsics, np.zeros(4))
    corners = find_corners(image, _CORNERS, apart_px=5)
    T_cam_world = pose(R, -R @ centre[:3, 0] / centre[3, 0])
    return _View(image, camera, T_cam_world, corners, unit_sift(image, corners, _SIFT_SIDE_PX))


def _triangulate(a: _View, b: _View, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Match some of a's corners in b, and return those that match with their world positions."""
    rays_a, rays_b, baseline = a.rays_world[corners], b.rays_world, b.centre - a.centre
    if not len(rays_a) or not len(rays_b) or not baseline.any():
        return corners[:0], np.zeros((0, 3))
    off_plane_px = np.abs(unit(np.cross(rays_a, baseline)) @ rays_b.T) * b.camera.intrinsics[0]
    cosines = np.where(off_plane_px < _TOLERANCE_PX, a.sift[corners] @ b.sift.T, 0)
    rows, best = np.arange(len(corners)), cosines.argmax(axis=1)
    mutual = cosines.argmax(axis=0)[best] == rows
    matched = mutual & (cosines[rows, best] > _MATCH_COSINE)
    rays_a, rays_b = rays_a[matched], rays_b[best[matched]]
    normals = np.cross(rays_a, rays_b)
    ranges = (np.cross(baseline, rays_b) * normals).sum(axis=1) / (normals**2).sum(axis=1)
    return corners[matched][ranges > 0], (a.centre + ranges[:, None] * rays_a)[ranges > 0]


def _find_observations(
    view: _View, anchor: _View, found: np.ndarray, p_world: np.ndarray
) -> np.ndarray:
    """Return, for each point that `anchor` found, the corner of `view` that shows it, or -1."""
    if not len(view.corners):
        return np.full(len(found), -1)
    pixels = view.camera.pixels(transform(view.T_cam_world, p_world))
    residuals_px, corners = KDTree(view.corners).query(np.nan_to_num(pixels, nan=-1e3))
    alike = (view.sift[corners] * anchor.sift[found]).sum(axis=1) > _VISIBLE_COSINE
    facing = (unit(p_world - view.centre) * unit(p_world - anchor.centre)).sum(axis=1)
    seen = (residuals_px < _TOLERANCE_PX) & alike & (facing > np.cos(_MAX_ANGLE_RAD))
    return np.where(seen, corners, -1)


def _cut(
    view: _View, up_world: np.ndarray, corners: np.ndarray, p_world: np.ndarray, sides_m: np.ndarray
) -> np.ndarray:
    """Cut patches centred on the view's own corners, which stray from the point as a robot's do."""
    ranges_m = np.linalg.norm(p_world - view.centre, axis=1, keepdims=True)
    p_cam = view.camera.bearings(view.corners[corners]) * ranges_m
    up_cam = view.T_cam_world[:3, :3] @ up_world
    return cut_patches(build_pyramid(view.image), view.camera, up_cam, p_cam, sides_m)
