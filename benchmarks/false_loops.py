"""Standard pose graphs with as many false loops as true ones, through the server's own atlas.

    python -m benchmarks.false_loops GRAPHS

GRAPHS holds parking-garage.g2o, sphere2500.g2o and tunnels/. Half of the false loops stand alone,
and half come in runs of five that agree with the odometry. Each ties two random places with the
measurement of some true loop, so it looks like one. The error is against the clean solution.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np

from benchmarks.tables import print_table
from mr_slam_descriptors.numerics.geometry import Trajectory, from_row, inverse
from mr_slam_descriptors.results.error import ate_m
from mr_slam_descriptors.runtime.process import limit_library_threads
from mr_slam_descriptors.server.loops.constraints import Loops
from mr_slam_descriptors.server.optimisation.atlas import Atlas, Snapshot, build_atlas
from mr_slam_descriptors.server.optimisation.odometry_paths import OdometryPath, OdometryPaths

# Deviations in rad and m of a step and of a loop, about as each graph's residuals show them.
GRAPHS = {
    "parking-garage.g2o": [(0.0005, 0.015), (0.0005, 0.015)],
    "sphere2500.g2o": [(0.03, 0.1), (0.03, 0.1)],
    "tunnels": [(0.005, 0.05), (0.03, 0.3)],
}
RUN = 5


def read_graph(path: Path, errors: list[tuple[float, float]]) -> Snapshot:
    """Edges between consecutive poses are the odometry, and all others are loops."""
    if path.is_dir():
        files = sorted(path.glob("*.csv"))
        rows = np.vstack([np.loadtxt(file, delimiter=",", skiprows=1) for file in files])
        rows = rows[np.unique(rows[:, :4], axis=0, return_index=True)[1]]
        keys, T_a_b = rows[:, :4].astype(int), from_row(rows[:, [8, 9, 10, 4, 5, 6, 7]])
    else:
        lines = [line for line in path.read_text().splitlines() if line.startswith("EDGE")]
        rows = np.loadtxt(lines, usecols=range(1, 10))
        keys, T_a_b = np.insert(rows[:, :2].astype(int), [0, 1], 0, axis=1), from_row(rows[:, 2:])
    a, b = keys[:, :2], keys[:, 2:]
    stepping, routes = (b - a == (0, 1)).all(axis=1), []
    for session in range(keys[:, ::2].max() + 1):
        own = np.flatnonzero(stepping & (a[:, 0] == session))
        steps = T_a_b[own[np.argsort(a[own, 1])]]
        poses = np.array(list(accumulate(steps, np.matmul, initial=np.eye(4))))
        routes.append(OdometryPath(poses, np.tile(errors[0], (len(steps), 1))))
    covariance = np.diag(np.repeat(errors[1], 3) ** 2)
    return Snapshot(
        routes, as_loops(a[~stepping], b[~stepping], T_a_b[~stepping], covariance), False
    )


def as_loops(a: np.ndarray, b: np.ndarray, T_a_b: np.ndarray, covariance: np.ndarray) -> Loops:
    swap, count = ((a - b) @ (2**32, 1) > 0)[:, None], len(a)
    T_a_b = np.where(swap[:, None], inverse(T_a_b), T_a_b)
    rest = np.tile(covariance, (count, 1, 1)), np.zeros((count, 3)), np.ones(count, bool)
    return Loops(np.where(swap, b, a), np.where(swap, a, b), T_a_b, *rest)


def spoil(clean: Snapshot, seed: int) -> Snapshot:
    rng, routes, true = np.random.default_rng(seed), OdometryPaths(clean.routes), clean.loops
    runs = len(true) // 2 // RUN
    lengths = np.repeat([RUN, 1], [runs, len(true) - RUN * runs])
    roomy = np.flatnonzero(routes.sessions[:-RUN] == routes.sessions[RUN:])
    first_a, first_b = np.repeat(rng.choice(roomy, (2, len(lengths))), lengths, axis=1)
    along = np.concatenate([np.arange(length) for length in lengths])
    claimed = np.repeat(rng.choice(true.T_a_b, len(lengths)), lengths, axis=0)
    a, b, T = first_a + along, first_b + along, routes.T_odom_imu
    T_a_b = inverse(T[a]) @ T[first_a] @ claimed @ inverse(T[first_b]) @ T[b]
    keys = np.column_stack([routes.sessions, np.arange(len(T)) - routes.starts[routes.sessions]])
    false = as_loops(keys[a], keys[b], T_a_b, true.covariances[0])
    return replace(clean, loops=Loops.joined([true, false]))


def difference_m(one: Atlas, other: Atlas) -> float | None:
    def path(poses: np.ndarray) -> Trajectory:
        return Trajectory(np.arange(len(poses)), poses)

    return ate_m([(path(T), path(other.T_map_imu[s])) for s, T in one.T_map_imu.items()])


def rows(folder: Path, seeds: int) -> Iterator[list[object]]:
    for name, errors in GRAPHS.items():
        graph = read_graph(folder / name, errors)
        clean, true = build_atlas(graph), len(graph.loops)
        for seed in range(seeds):
            spoilt, start_s = spoil(graph, seed), time.perf_counter()
            atlas = build_atlas(spoilt)
            figures = f"{time.perf_counter() - start_s:.1f}", f"{difference_m(clean, atlas):.3f}"
            kept = f"{(atlas.accepted < true).sum()} ({len(clean.accepted)})"
            yield [f"`{name}`", seed, true, kept, (atlas.accepted >= true).sum(), *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="GRAPHS")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    limit_library_threads()
    headings = ["Graph", "Seed", "Own loops", "Of those, kept (when clean)", "False kept"]
    print_table([*headings, "Seconds", "RMS error, m"], rows(options.folder, options.seeds))


if __name__ == "__main__":
    main()
