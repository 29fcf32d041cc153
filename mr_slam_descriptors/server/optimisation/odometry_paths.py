"""The sessions' paths by their own odometry, and how far those may have drifted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class OdometryPath:
    T_odom_imu: np.ndarray  # (keyframes, 4, 4)
    step_errors: np.ndarray  # (keyframes - 1, 2): deviations in rad and m


class OdometryPaths:
    """End to end, so that a keyframe of any session is one row."""

    def __init__(self, routes: Sequence[OdometryPath]) -> None:
        counts = [len(route.T_odom_imu) for route in routes]
        self.starts = np.cumsum([0, *counts])
        self.sessions = np.repeat(np.arange(len(routes)), counts)
        self.T_odom_imu = np.concatenate([route.T_odom_imu for route in routes])
        self.positions = self.T_odom_imu[:, :3, 3]
        variances, self._extents_m = np.zeros((len(self.positions), 2)), np.zeros(len(routes))
        for session in np.flatnonzero(counts).tolist():
            rows = self.rows_of(session)
            variances[rows][1:] = routes[session].step_errors ** 2
            self._extents_m[session] = np.linalg.norm(np.ptp(self.positions[rows], axis=0))
        steps_m = np.linalg.norm(np.diff(self.positions, axis=0, prepend=0), axis=1)
        self._variances, self._flown_m = variances.cumsum(axis=0), steps_m.cumsum()

    def rows_of(self, session: int) -> slice:
        return slice(self.starts[session], self.starts[session + 1])

    def rows(self, keys: np.ndarray) -> np.ndarray:
        """Of (N, 2) sessions and keyframes."""
        return self.starts[keys[:, 0]] + keys[:, 1]

    def drift(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Variances (..., 2), in rad² and m², between rows of the same session."""
        variances = np.abs(self._variances[one] - self._variances[other])
        flown_m = np.abs(self._flown_m[one] - self._flown_m[other])
        lever_m = np.minimum(flown_m, self._extents_m[self.sessions[one]]) / 2
        variances[..., 1] += variances[..., 0] * lever_m**2  # a wrong turn moves all that follows
        return variances
