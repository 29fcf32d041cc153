"""The tests that loops must pass together before they may shape a map.

One verified loop proves little: a poster can hang in two keyframes. Loops count once several in a
row agree with the odometry between them, and rest on more than one flat patch. Such a cluster must
then agree with the other clusters, as far as drift allows. False loops are costly even to a robust
optimiser, as they tie far parts of the graph and fill in its factorisation.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from mr_slam_descriptors.numerics.geometry import inverse
from mr_slam_descriptors.server.loops.constraints import Loops
from mr_slam_descriptors.server.optimisation.odometry_paths import OdometryPaths

_MIN_CLUSTER = 3
_NEIGHBOURS, _MAX_APART_KEYFRAMES = 8, 25
_WIDER_THAN_A_POSTER_M = 4.0
_SLACK_RAD, _SLACK_M, _SLACK_PER_M = np.radians(2), 0.1, 0.05  # the last is for errors of scale
_DEVIATIONS = 4.0
_RIVALS = 32  # the longest clusters between two sessions, of which one is taken as true


class Screen:
    def __init__(self, routes: OdometryPaths, loops: Loops) -> None:
        self._routes, self._loops, self._pairs = routes, loops, loops.session_pairs
        self._a, self._b = routes.rows(loops.a), routes.rows(loops.b)
        T_odom_a, T_odom_b = routes.T_odom_imu[self._a], routes.T_odom_imu[self._b]
        self.T_odoma_odomb = T_odom_a @ loops.T_a_b @ inverse(T_odom_b)  # as each loop has it
        self._centres = _apply(T_odom_a, loops.centres_a)
        self._variances = loops.covariances.diagonal(0, 1, 2).reshape(-1, 2, 3).mean(axis=2)

    def clusters(self, chosen: np.ndarray) -> list[np.ndarray]:
        """The convincing groups among the `chosen` loops, longest first."""
        if len(chosen) < _MIN_CLUSTER:
            return []
        apart = 2.0 * _MAX_APART_KEYFRAMES * self._pairs[chosen]
        keyframes = np.column_stack([apart, self._loops.a[chosen, 1], self._loops.b[chosen, 1]])
        _, near = KDTree(keyframes).query(
            keyframes, _NEIGHBOURS + 1, distance_upper_bound=_MAX_APART_KEYFRAMES
        )
        i, j = np.nonzero(near < len(chosen))[0], near[near < len(chosen)]
        agreed = self._agree(chosen[i], chosen[j])
        links = coo_array((np.ones(agreed.sum()), (i[agreed], j[agreed])), (len(chosen),) * 2)
        labels = connected_components(links, directed=False)[1]
        clusters = np.split(chosen[np.argsort(labels, kind="stable")], np.bincount(labels).cumsum())
        return sorted(filter(self._convinces, clusters), key=len, reverse=True)

    def consensus(self, clusters: list[np.ndarray]) -> list[np.ndarray]:
        """For each pair of sessions, list the loops that agree, with a typical one first."""
        middles = np.array([cluster[len(cluster) // 2] for cluster in clusters], int)
        lengths, groups = np.array([len(cluster) for cluster in clusters]), []
        for pair in np.unique(self._pairs[middles]):
            mine = np.flatnonzero(self._pairs[middles] == pair)
            loops, typical = middles[mine], middles[mine[0]]
            if self._loops.a[typical, 0] == self._loops.b[typical, 0]:
                agreed = self._agree_with_odometry(loops)
            else:
                table = self._agree(*np.broadcast_arrays(loops[:_RIVALS, None], loops))
                best = (table @ lengths[mine]).argmax()
                agreed, typical = table[best], loops[best]
            if agreed.any():
                group = np.concatenate([clusters[cluster] for cluster in mine[agreed]])
                groups.append(group[np.argsort(group != typical, kind="stable")])
        return groups

    def _convinces(self, cluster: np.ndarray) -> bool:
        return len(cluster) >= _MIN_CLUSTER and bool(
            self._loops.solid[cluster].any()
            or np.linalg.norm(np.ptp(self._centres[cluster], axis=0)) > _WIDER_THAN_A_POSTER_M
        )

    def _agree(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Whether the cycle through two loops and the odometry between their ends closes."""
        a, b, drift = self._a, self._b, self._routes.drift
        variances = drift(a[i], a[j]) + drift(b[i], b[j]) + self._variances[i]
        return self._closes(self.T_odoma_odomb[i], b[i], j, variances)

    def _agree_with_odometry(self, loops: np.ndarray) -> np.ndarray:
        a, b = self._a[loops], self._b[loops]
        return self._closes(np.eye(4), a, loops, self._routes.drift(a, b))

    def _closes(
        self, expected: np.ndarray, since: np.ndarray, loops: np.ndarray, variances: np.ndarray
    ) -> np.ndarray:
        """Whether `loops` bear out a T_odoma_odomb that held at the rows `since`."""
        found, here = self.T_odoma_odomb[loops], self._routes.positions[self._b[loops]]
        trace = np.einsum("...ij,...ij", expected[..., :3, :3], found[..., :3, :3])
        residual_rad = np.arccos(((trace - 1) / 2).clip(-1, 1))
        residual_m = np.linalg.norm(_apply(expected - found, here), axis=-1)
        apart_m = np.linalg.norm(here - self._routes.positions[since], axis=-1)
        slack = _DEVIATIONS * np.sqrt(variances + self._variances[loops]) + (_SLACK_RAD, _SLACK_M)
        return (residual_rad < slack[..., 0]) & (
            residual_m < slack[..., 1] + _SLACK_PER_M * apart_m
        )


def _apply(T: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...j", T[..., :3, :3], points) + T[..., :3, 3]
