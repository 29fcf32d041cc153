"""A map reduced to a pose graph of bounded size, however long its robots fly.

Every nth keyframe is a node, and loops move along the odometry to the nearest nodes. The other
keyframes follow the nodes on either side of them.
"""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import inverse, skew, to_vector
from mr_slam_descriptors.numerics.tables import Table
from mr_slam_descriptors.server.loops.constraints import Loops
from mr_slam_descriptors.server.optimisation.odometry_paths import OdometryPaths

MAX_NODES, MAX_LOOP_EDGES = 2500, 5000


@dataclass(frozen=True)
class Edges(Table):
    a: np.ndarray  # (N,): nodes
    b: np.ndarray  # (N,)
    T_a_b: np.ndarray  # (N, 4, 4)
    information: np.ndarray  # (N, 6, 6): rotation, then translation, in b's frame

    def residuals(self, T_map_node: np.ndarray) -> np.ndarray:
        """In standard deviations."""
        errors = to_vector(inverse(T_map_node[self.a] @ self.T_a_b) @ T_map_node[self.b])
        return np.sqrt(np.einsum("ni,nij,nj->n", errors, self.information, errors))


class ReducedGraph:
    def __init__(self, routes: OdometryPaths, sessions: list[int], whole: bool = False) -> None:
        """`sessions` rise, and each has a keyframe. If `whole`, every keyframe is a node."""
        self._routes = routes
        self.rows = np.flatnonzero(np.isin(routes.sessions, sessions))
        keyframes = self.rows - routes.starts[routes.sessions[self.rows]]
        stride = 1 if whole else -(-len(self.rows) // MAX_NODES)
        self.nodes = self.rows[(keyframes % stride == 0) | np.isin(self.rows + 1, routes.starts)]

    def odometry_edges(self) -> Edges:
        a = np.flatnonzero(np.diff(self._routes.sessions[self.nodes]) == 0)
        one, other = self.nodes[a], self.nodes[a + 1]
        return Edges(a, a + 1, self._step(one, other), np.linalg.inv(self._drift(one, other)))

    def loop_edges(self, loops: Loops) -> Edges:
        rows_a, rows_b = self._routes.rows(loops.a), self._routes.rows(loops.b)
        a, b = self._nearest(rows_a), self._nearest(rows_b)
        T_b_node = self._step(rows_b, self.nodes[b])
        moved = _adjoint(inverse(T_b_node))
        covariances = moved @ loops.covariances @ moved.swapaxes(1, 2)
        covariances += self._drift(rows_a, self.nodes[a]) + self._drift(rows_b, self.nodes[b])
        T_a_b = self._step(self.nodes[a], rows_a) @ loops.T_a_b @ T_b_node
        return Edges(a, b, T_a_b, np.linalg.inv(covariances))

    def thinned(self, edges: Edges) -> Edges:
        """The sharpest edge between any two nodes. Of too many, those that are most alone."""
        order = np.argsort(-edges.information.trace(axis1=1, axis2=2), kind="stable")
        edges = edges.subset(order[edges.a[order] != edges.b[order]])
        edges = edges.subset(_ranks(edges.a << 32 | edges.b) == 0)
        sessions = self._routes.sessions[self.nodes]
        crowds = edges.a, edges.b, sessions[edges.a] << 32 | sessions[edges.b]
        ranks = np.min([_ranks(crowd) for crowd in crowds], axis=0)
        return edges.subset(np.argsort(ranks, kind="stable")[:MAX_LOOP_EDGES])

    def interpolate(self, T_map_node: np.ndarray) -> np.ndarray:
        """A pose for each of `rows`."""
        before, after = self._either_side(self.rows)
        early, late = (
            T_map_node[side] @ self._step(self.nodes[side], self.rows) for side in (before, after)
        )
        spans = np.maximum(self.nodes[after] - self.nodes[before], 1)
        shares = ((self.rows - self.nodes[before]) / spans)[:, None]
        poses = np.where(shares[:, None] < 0.5, early, late)
        poses[:, :3, 3] = (1 - shares) * early[:, :3, 3] + shares * late[:, :3, 3]
        return poses

    def _either_side(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.nodes.searchsorted(rows, "right") - 1, self.nodes.searchsorted(rows)

    def _nearest(self, rows: np.ndarray) -> np.ndarray:
        before, after = self._either_side(rows)
        return np.where(rows - self.nodes[before] <= self.nodes[after] - rows, before, after)

    def _step(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return inverse(self._routes.T_odom_imu[one]) @ self._routes.T_odom_imu[other]

    def _drift(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.repeat(self._routes.drift(one, other), 3, axis=1)[:, None] * np.eye(6)


def _adjoint(T: np.ndarray) -> np.ndarray:
    R = T[:, :3, :3]
    return np.block([[R, np.zeros_like(R)], [skew(T[:, :3, 3]) @ R, R]])


def _ranks(labels: np.ndarray) -> np.ndarray:
    """For each label, how many equal ones come before it."""
    order, ranks = np.argsort(labels, kind="stable"), np.empty(len(labels), int)
    ranks[order] = np.arange(len(labels)) - labels[order].searchsorted(labels[order])
    return ranks
