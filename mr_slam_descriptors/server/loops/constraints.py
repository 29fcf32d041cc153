"""Measured poses between keyframes that show the same place."""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.tables import Table
from mr_slam_descriptors.server.loops.verification import Overlap
from mr_slam_descriptors.server.map.session import Key

# Loops in a row share landmarks, so each is worth less than its own covariance claims.
_INFLATION = 4.0
_FLOOR = np.diag([0.002] * 3 + [0.01] * 3) ** 2
_RELIEF = 0.1  # of the range: further off a plane than errors of range explain
_MIN_OFF_PLANE = 5
_PLANE_DRAWS = np.random.default_rng(0).random((3, 50))


@dataclass(frozen=True)
class Loops(Table):
    a: np.ndarray  # (N, 2): session and keyframe; it sorts before b
    b: np.ndarray  # (N, 2)
    T_a_b: np.ndarray  # (N, 4, 4)
    covariances: np.ndarray  # (N, 6, 6): rotation, then translation, in b's frame
    centres_a: np.ndarray  # (N, 3): of the landmarks that support each
    solid: np.ndarray  # (N,) bool: those do not lie on one plane

    @classmethod
    def none(cls) -> "Loops":
        keys, shapes = np.zeros((0, 2), int), ((0, 4, 4), (0, 6, 6), (0, 3))
        T_a_b, covariances, centres = map(np.zeros, shapes)
        return cls(keys, keys, T_a_b, covariances, centres, np.zeros(0, bool))

    @classmethod
    def one(cls, a: Key, b: Key, overlap: Overlap) -> "Loops":
        points, covariance = overlap.support_a, _INFLATION * overlap.covariance + _FLOOR
        row = a, b, overlap.T_a_b, covariance, np.median(points, axis=0), _is_solid(points)
        return cls(*(np.array([value]) for value in row))

    @property
    def session_pairs(self) -> np.ndarray:
        """A number (N,) that is equal for loops between the same two sessions."""
        return self.a[:, 0] << 24 | self.b[:, 0]


def _is_solid(points: np.ndarray) -> bool:
    """Whether every plane through three of the points leaves several others well off it."""
    corners = points[(len(points) * _PLANE_DRAWS).astype(int)]
    normals = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    heights = np.abs(points @ normals.T - (corners[0] * normals).sum(axis=1))
    allowed = _RELIEF * np.outer(np.linalg.norm(points, axis=1), np.linalg.norm(normals, axis=1))
    return bool((heights >= allowed).sum(axis=0).min() >= _MIN_OFF_PLANE)
