"""A map in the formats that other tools open."""

from io import BytesIO

import numpy as np

from mr_slam_descriptors.numerics.geometry import to_row
from mr_slam_descriptors.server.optimisation.reduced_graph import Edges

# g2o's error is a translation, and then the vector part of a quaternion, which is half the angle.
_G2O_ORDER, _G2O_SCALES = [3, 4, 5, 0, 1, 2], np.repeat([1.0, 2.0], 3)


def ply(points: np.ndarray) -> bytes:
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    header += [*(f"property float {axis}" for axis in "xyz"), "end_header\n"]
    return "\n".join(header).encode() + points.astype("<f4").tobytes()


def g2o(poses: np.ndarray, edges: Edges) -> bytes:
    file = BytesIO()
    vertices = np.column_stack([np.arange(len(poses)), to_row(poses)])
    np.savetxt(file, vertices, "VERTEX_SE3:QUAT %d" + " %.7f" * 7)
    if len(edges):
        information = edges.information[:, _G2O_ORDER][:, :, _G2O_ORDER]
        upper = (information * np.outer(_G2O_SCALES, _G2O_SCALES))[:, *np.triu_indices(6)]
        rows = np.column_stack([edges.a, edges.b, to_row(edges.T_a_b), upper])
        np.savetxt(file, rows, "EDGE_SE3:QUAT %d %d" + " %.7f" * 7 + " %.7g" * 21)
    return file.getvalue()
