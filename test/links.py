"""A link that fails, and a robot's own odometry that drifts."""

import heapq
from itertools import count

import numpy as np

from mr_slam_descriptors.numerics.geometry import Trajectory, about_z, from_vector, pose
from mr_slam_descriptors.results.tum import tum_text


class BadLink:
    """Loses 30% of messages, repeats 30% of the rest, and delays 30% past later ones."""

    def __init__(self, seed, outage_s=(0, 0), share=0.3):
        self._rng, self._outage_s, self._share = np.random.default_rng(seed), outage_s, share
        self._queue, self._order = [], count()

    def put(self, now_s, item):
        lost, repeated = self._rng.random(2) < self._share
        if not lost and not self._outage_s[0] <= now_s < self._outage_s[1]:
            for _ in range(2 if repeated else 1):
                delay_s = self._rng.uniform(0.4, 1.5) * (self._rng.random() < self._share)
                heapq.heappush(self._queue, (now_s + delay_s, next(self._order), item))

    def take(self, now_s):
        while self._queue and self._queue[0][0] <= now_s:
            yield heapq.heappop(self._queue)[2]


def write_drifting_odometry(truth, path, seed, scale_error=0.03, yaw_rad_s=0.005):
    """Write a TUM file of odometry at 30 Hz that drifts, with noise of 2 mm and 0.1 degrees."""
    rng, ticks = np.random.default_rng(seed), (truth.stamps_ns - truth.stamps_ns[0]) * 30 // 10**9
    rows = np.unique(ticks, return_index=True)[1]
    stamps_ns, poses = truth.stamps_ns[rows], truth.poses[rows]
    times_s, sign = (stamps_ns - stamps_ns[0]) * 1e-9, (-1) ** seed
    yaws = rng.uniform(-3, 3) + sign * yaw_rad_s * times_s + rng.normal(0, 3e-4, len(rows)).cumsum()
    turns = np.array([about_z(yaw) for yaw in yaws])
    steps = (1 + sign * scale_error) * np.diff(poses[:, :3, 3], axis=0, prepend=0)
    steps += rng.normal(0, 0.002, steps.shape)
    drifted = pose(turns @ poses[:, :3, :3], np.einsum("nij,nj->ni", turns, steps).cumsum(axis=0))
    noisy = drifted @ from_vector(rng.normal(0, 0.002, (len(rows), 6)))
    path.write_text(tum_text(Trajectory(stamps_ns, noisy)))
    return path
