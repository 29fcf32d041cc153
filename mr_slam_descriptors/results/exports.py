"""Encodes a map in the formats that other tools open: PLY and g2o."""

from io import BytesIO

import numpy as np

from mr_slam_descriptors.numerics.geometry import to_row
from mr_slam_descriptors.server.optimisation.pose_factors import Edges

# Our residual is a rotation vector and then a translation. That of g2o is the translation and then
# the vector part of a quaternion, which is half the angle. So information is reordered and scaled.
_G2O_ORDER = [3, 4, 5, 0, 1, 2]
_G2O_SCALES = np.array([1.0, 1.0, 1.0, 2.0, 2.0, 2.0])


def ply(points: np.ndarray) -> bytes:
    """Encode points (N, 3) as a binary PLY file."""
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    header += [*(f"property float {axis}" for axis in "xyz"), "end_header\n"]
    return "\n".join(header).encode() + points.astype("<f4").tobytes()


def g2o(poses: np.ndarray, edges: Edges) -> bytes:
    """Encode a pose graph as a g2o file, whose vertices are numbered as the rows of `poses`."""
    file = BytesIO()
    vertices = np.column_stack([np.arange(len(poses)), to_row(poses)])
    np.savetxt(file, vertices, "VERTEX_SE3:QUAT %d" + " %.7f" * 7)
    if len(edges):
        information = np.linalg.inv(edges.covariances)[:, _G2O_ORDER][:, :, _G2O_ORDER]
        information = information * np.outer(_G2O_SCALES, _G2O_SCALES)
        upper = information[:, *np.triu_indices(6)]
        rows = np.column_stack([edges.a, edges.b, to_row(edges.T_a_b), upper])
        np.savetxt(file, rows, "EDGE_SE3:QUAT %d %d" + " %.7f" * 7 + " %.7g" * 21)
    return file.getvalue()
