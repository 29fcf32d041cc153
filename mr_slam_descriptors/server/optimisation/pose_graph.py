"""Solves a pose graph, with graduated non-convexity (Yang et al.) to cast out false loops."""

import gtsam
import numpy as np

from mr_slam_descriptors.numerics.geometry import pose
from mr_slam_descriptors.server.optimisation.reduced_graph import Edges

MAX_RESIDUAL = 5.0  # standard deviations; a true loop residuals by more once in 3,000
_TILT_ERROR_RAD = 0.01
_TIGHTENING, _STEPS_PER_KERNEL = 3.0, 3
_HOPELESS = 5.0  # kernel widths, at which an edge's weight is a thousandth


def solve(guess: np.ndarray, odometry: Edges, loops: Edges, level: bool) -> np.ndarray:
    """T_map_node. The first node keeps its place, and if `level`, every node keeps its tilt."""
    trusted, values = anchored(guess)
    add_edges(trusted, odometry)
    if level:
        _add_gravity(trusted, guess)

    # A wide kernel is convex. Each narrower one starts from the solution of the last.
    residuals, width = loops.residuals(guess), np.inf
    while (width := min(width / _TIGHTENING, residuals.max(initial=0))) > MAX_RESIDUAL:
        graph = gtsam.NonlinearFactorGraph(trusted)
        kernel = gtsam.noiseModel.mEstimator.GemanMcClure.Create(width)
        add_edges(graph, loops.subset(residuals < _HOPELESS * width), kernel)
        values = descend(graph, values, _STEPS_PER_KERNEL)
        residuals = loops.residuals(poses_in(values))
    add_edges(trusted, loops.subset(residuals <= MAX_RESIDUAL))
    return poses_in(descend(trusted, values, steps=10))


def anchored(guess: np.ndarray) -> tuple[gtsam.NonlinearFactorGraph, gtsam.Values]:
    """A new graph that holds the first pose in place, and the poses under keys from zero."""
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    for key, T in enumerate(guess):
        values.insert(key, gtsam.Pose3(T))
    anchor = gtsam.noiseModel.Isotropic.Sigma(6, 0.1)  # loose, so that gravity decides the tilt
    graph.add(gtsam.PriorFactorPose3(0, values.atPose3(0), anchor))
    return graph, values


def add_edges(
    graph: gtsam.NonlinearFactorGraph,
    edges: Edges,
    kernel: gtsam.noiseModel.mEstimator.Base | None = None,
) -> None:
    roots = np.linalg.cholesky(edges.information).swapaxes(1, 2)
    for a, b, T_a_b, root in zip(
        edges.a.tolist(), edges.b.tolist(), edges.T_a_b, roots, strict=True
    ):
        noise = gtsam.noiseModel.Gaussian.SqrtInformation(root, False)
        robust = gtsam.noiseModel.Robust.Create(kernel, noise) if kernel else noise
        graph.add(gtsam.BetweenFactorPose3(a, b, gtsam.Pose3(T_a_b), robust))


def descend(graph: gtsam.NonlinearFactorGraph, values: gtsam.Values, steps: int) -> gtsam.Values:
    parameters = gtsam.LevenbergMarquardtParams()
    parameters.setMaxIterations(steps)
    parameters.setRelativeErrorTol(1e-3)
    parameters.setOrderingType("METIS")  # where paths cross often, a third of COLAMD's time
    return gtsam.LevenbergMarquardtOptimizer(graph, values, parameters).optimize()


def poses_in(values: gtsam.Values) -> np.ndarray:
    """In the order of their keys."""
    rows = gtsam.utilities.extractPose3(values)
    return pose(rows[:, :9].reshape(-1, 3, 3), rows[:, 9:])


def _add_gravity(graph: gtsam.NonlinearFactorGraph, T_level_node: np.ndarray) -> None:
    up, noise = gtsam.Unit3(np.eye(3)[2]), gtsam.noiseModel.Isotropic.Sigma(2, _TILT_ERROR_RAD)
    for node, T in enumerate(T_level_node):
        graph.add(gtsam.AttitudeFactorPose3(node, up, noise, gtsam.Unit3(T[2, :3])))
