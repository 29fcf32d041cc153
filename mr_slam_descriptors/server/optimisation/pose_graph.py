"""Closes a loop by optimising a pose graph in yaw and translation.

The graph's edges are the keyframes' parents and the earlier loops, and each measures what the map
has now. So the cost of the solution tells how far the new loop is from the optimised estimate, in
terms of that estimate's uncertainty. Only the keyframes near the new cycle are nodes. Each part of
the map beyond them moves as one rigid body, so the work depends on the cycle and not on the map.
"""

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from mr_slam_descriptors.numerics.geometry import inverse, level_alignment, skew
from mr_slam_descriptors.numerics.normal_equations import (
    FIXED,
    NormalEquations,
    cliques_of,
    plan_layout,
)
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.tables import CHANGED, NONE
from mr_slam_descriptors.server.optimisation.gauge import hold_frame
from mr_slam_descriptors.server.optimisation.odometry_factors import parent_edges
from mr_slam_descriptors.server.optimisation.pose_factors import (
    Edges,
    edge_factors,
    retract,
    whitening,
)

MAX_NODES = 5000  # it bounds the time of one solve; further keyframes move in rigid bodies
# A loop is refused beyond this many standard deviations. The bound is generous, because the
# odometry's errors are correlated, and the edges take them to be independent.
_MAX_DEVIATIONS = 10.0
# A step's length may change by this share, which over a hundred steps is a scale error of 1%.
_STRETCH = 0.1
# A keyframe is a node if a path through it is within this many edges of twice the shortest.
_DETOUR_EDGES = 20
_MAX_STEPS = 8  # only yaw is nonlinear, so Gauss-Newton needs few
_CONVERGED = 1e-3  # rad and m; bundle adjustment refines the result anyway
_DAMPING = 1e-6  # it keeps the equations regular in roll and pitch, which have no Jacobian


def keyframe_graph(atlas: Atlas) -> csr_array:
    """Return the adjacency of the keyframes, by their parents and their loops."""
    children = np.flatnonzero(atlas.keyframes["parent"] != NONE)
    a = np.append(atlas.keyframes["parent"][children], atlas.loops["a"]).astype(np.int32)
    b = np.append(children, atlas.loops["b"]).astype(np.int32)
    return coo_array((np.ones(len(a)), (a, b)), (len(atlas.keyframes),) * 2).tocsr()


def bend_to_loop(atlas: Atlas, loop: Edges) -> bool:
    """Bend the map to one new edge between two of its keyframes, unless the map contradicts it."""
    bodies, nodes = _rigid_bodies(atlas, int(loop.a[0]), int(loop.b[0]))
    T_map_a, T_map_b = atlas.keyframes["T_map_imu"][[loop.a[0], loop.b[0]]]
    # Drop the loop's roll and pitch, which the graph cannot change.
    T_a_b = inverse(T_map_a) @ level_alignment(T_map_a @ loop.T_a_b[0], T_map_b) @ T_map_b
    edges = Edges.joined(
        [_edges_between(atlas, bodies), Edges(loop.a, loop.b, T_a_b[None], loop.covariances)]
    )
    largest = int(np.bincount(bodies[bodies != NONE]).argmax())
    T_new_old, cost = _solve(atlas, edges, bodies, fixed=largest)
    if not cost < _MAX_DEVIATIONS**2:
        return False
    moved = np.flatnonzero((bodies != NONE) & (bodies != largest))
    if np.count_nonzero(bodies == largest) > len(moved):  # most of the map stays, and is its frame
        atlas.move(moved, T_new_old[bodies[moved]])
    else:
        in_map = np.flatnonzero(bodies != NONE)
        hold_frame(atlas, in_map, T_new_old[bodies[in_map]] @ atlas.keyframes["T_map_imu"][in_map])
    atlas.keyframes["state"][nodes] = CHANGED
    return True


def _rigid_bodies(atlas: Atlas, a: int, b: int) -> tuple[np.ndarray, np.ndarray]:
    """Split the map of keyframes a and b into rigid bodies. A node is a body of its own.

    Return each keyframe's body, which is NONE in other maps, and the keyframes that are nodes.
    """
    graph = keyframe_graph(atlas)
    # A keyframe's detour is the number of edges on the shortest path from a through it to b.
    detours = dijkstra(graph, directed=False, indices=[a, b], unweighted=True).sum(axis=0)
    nodes = np.flatnonzero(detours <= 2 * detours[a] + _DETOUR_EDGES)
    nodes = nodes[np.argsort(detours[nodes], kind="stable")]
    nodes = np.union1d(nodes[:MAX_NODES], [a, b])
    rest = np.setdiff1d(np.flatnonzero(np.isfinite(detours)), nodes, assume_unique=True)
    bodies = np.full(len(detours), NONE)
    bodies[nodes] = np.arange(len(nodes))
    if len(rest):
        bodies[rest] = len(nodes) + connected_components(graph[rest][:, rest], directed=False)[1]
    return bodies, nodes


def _edges_between(atlas: Atlas, bodies: np.ndarray) -> Edges:
    """Return the edges that join two bodies. Each measures the relative pose that it has now."""
    parents, loops = atlas.keyframes["parent"], atlas.loops
    steps = parent_edges(
        atlas, np.flatnonzero((parents != NONE) & (bodies != bodies[parents])), _STRETCH
    )
    crossing = loops.rows[bodies[loops["a"]] != bodies[loops["b"]]]
    a, b = np.append(steps.a, crossing["a"]), np.append(steps.b, crossing["b"])
    return Edges(
        a, b, atlas.T_a_b(a, b), np.concatenate([steps.covariances, crossing["covariance"]])
    )


def _solve(atlas: Atlas, edges: Edges, bodies: np.ndarray, fixed: int) -> tuple[np.ndarray, float]:
    """Return the motion (bodies, 4, 4) of each body, and the cost."""
    keyframes, ends = np.unique([edges.a, edges.b], return_inverse=True)
    a, b = ends.reshape(2, -1)
    edges, bodies = Edges(a, b, edges.T_a_b, edges.covariances), bodies[keyframes]
    T_old_imu = atlas.keyframes["T_map_imu"][keyframes]
    weights = whitening(edges.covariances)
    count, blocks = bodies.max() + 1, np.where(bodies == fixed, FIXED, bodies)
    layout = plan_layout(count, [cliques_of(np.column_stack([blocks[edges.a], blocks[edges.b]]))])
    # A body turns about one of its keyframes.
    T_old_body = np.tile(np.eye(4), (count, 1, 1))
    T_old_body[bodies, :3, 3] = T_old_imu[:, :3, 3]
    T_new_body = T_old_body
    T_old_imu_in_body = inverse(T_old_body)[bodies] @ T_old_imu
    for _ in range(_MAX_STEPS):
        T_new_imu = T_new_body[bodies] @ T_old_imu_in_body
        # These give each keyframe's motion from its body's yaw and translation.
        body_jacobians = np.tile(np.diag([0.0, 0, 1, 1, 1, 1]), (len(keyframes), 1, 1))
        body_jacobians[:, 3:, 2] = -skew(T_new_imu[:, :3, 3] - T_new_body[bodies, :3, 3])[:, :, 2]
        factors = edge_factors(edges, weights, T_new_imu, blocks)
        factors.jacobians[:, :, :6] = factors.jacobians[:, :, :6] @ body_jacobians[edges.a]
        factors.jacobians[:, :, 6:] = factors.jacobians[:, :, 6:] @ body_jacobians[edges.b]
        equations = NormalEquations(layout)
        equations.add(factors)
        step = equations.solve(_DAMPING)
        if not np.abs(step).max() > _CONVERGED:
            break
        T_new_body = retract(T_new_body, step)
    return T_new_body @ inverse(T_old_body), float(np.square(factors.residuals).sum())
