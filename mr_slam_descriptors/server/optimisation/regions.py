"""Chooses the pieces of a map that bundle adjustment works on, and when.

A region is the keyframes nearest to one that has changed, up to a bounded amount of work. Each new
keyframe earns a fixed credit, and adjusting a region spends it. So the work for each keyframe does
not grow with the map. Work is counted in floating-point operations for one step, and not by the
clock, so that results do not depend on the machine.
"""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import dijkstra

from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.dead_reckoning import update_scale
from mr_slam_descriptors.server.map.local_mapping import fuse_with_other_passes, predecessors
from mr_slam_descriptors.server.map.tables import ADJUSTED, CHANGED, CONVERGED, NONE
from mr_slam_descriptors.server.optimisation.bundle_adjustment import THREADS, BundleAdjustment
from mr_slam_descriptors.server.optimisation.pose_graph import keyframe_graph

# A session's newest keyframes are adjusted at every second one. Longer windows gained nothing.
WINDOW_KEYFRAMES, WINDOW_STRIDE = 8, 2
MAX_REGION_KEYFRAMES = 3000  # it bounds the cost of setting a region up, before its work is known
# These limit a region of the continuous and of the final adjustment. A step of the first takes
# about a second. Larger regions are more accurate, but delay corrections and take more memory.
_MAX_QUICK_WORK, _MAX_FINAL_WORK = 25e9, 50e9
# A keyframe earns this much if the map keeps it, and if not. More lowers the live error a little,
# and costs CPU.
CREDIT_PER_KEYFRAME, _CREDIT_PER_REDUNDANT_KEYFRAME = 70e6, 2e6
# Work grows about as the square of the size of a region. The margin spares a second try.
_SIZE_EXPONENT, _MARGIN = 0.5, 0.9
_LEAST_WORK = 200e6  # the fixed cost of an adjustment
# The widths of the Cauchy kernel, step by step. A wide first step lets new matches pull.
_QUICK_WIDTHS, _FINAL_WIDTHS = (2.0, 1.0), (2.0, *[0.7] * 8)

_log = logging.getLogger("mr_slam.server")


@contextmanager
def optimiser_may_fail(name: str) -> Iterator[None]:
    """Log an optimiser's failure, and go on. It changes the map only once it has succeeded."""
    try:
        yield
    except (np.linalg.LinAlgError, MemoryError) as error:
        _log.warning("the optimiser died in a %s (%r); the map stays as it was", name, error)


def adjust_window(atlas: Atlas, newest: int) -> None:
    """Adjust a session's newest map keyframes."""
    window = predecessors(atlas, newest, WINDOW_KEYFRAMES)
    window = window[atlas.keyframes["parent"][window] != NONE]  # a map's first holds the frame
    if len(window):
        with optimiser_may_fail("local bundle adjustment"):
            BundleAdjustment(atlas, window, local=True).run(_QUICK_WIDTHS)
            update_scale(atlas, window)


@dataclass
class Schedule:
    """Paces the continuous bundle adjustment by the keyframes that arrive."""

    credit: float = 0.0  # in floating-point operations; a region may overdraw it
    region_keyframes: int = MAX_REGION_KEYFRAMES  # the size to try next

    def earn(self, kept: bool) -> None:
        """Add the credit for one keyframe, which the map has `kept` or found redundant."""
        earned = CREDIT_PER_KEYFRAME if kept else _CREDIT_PER_REDUNDANT_KEYFRAME
        self.credit = min(self.credit + earned, _MAX_QUICK_WORK)

    def improve(self, atlas: Atlas, on_credit: bool) -> bool:
        """Quickly adjust the region around the oldest change, and return whether there was one.

        With `on_credit`, its work is taken off the credit.
        """
        pending = np.flatnonzero(atlas.keyframes["state"] == CHANGED)
        if not len(pending):
            self.credit = min(self.credit, 0)
            return False
        region = _region_around(atlas, int(pending[0]), self.region_keyframes)
        work = _MAX_QUICK_WORK
        with optimiser_may_fail("bundle adjustment"):
            adjustment = _adjustment_within(_MAX_QUICK_WORK, atlas, region)
            region, work = adjustment.free, max(adjustment.work, _LEAST_WORK)
            growth = (_MAX_QUICK_WORK / work) ** _SIZE_EXPONENT * _MARGIN
            self.region_keyframes = max(round(len(region) * growth), len(region))
            if len(region) == len(atlas.keyframes_in(int(atlas.map_of(pending[0])))):
                self.region_keyframes = MAX_REGION_KEYFRAMES  # a small map says little of a large
            adjustment.run(_QUICK_WIDTHS)
        atlas.keyframes["state"][region] = ADJUSTED
        if on_credit:
            self.credit -= work
        return True


def convergence_steps(atlas: Atlas) -> Iterator[np.ndarray]:
    """Adjust the keyframes that there are now to convergence, and yield each region when done."""
    tried = atlas.keyframes["state"] == CONVERGED
    while not tried.all():
        region = _region_around(atlas, int(tried.argmin()), MAX_REGION_KEYFRAMES)
        with optimiser_may_fail("bundle adjustment"), ThreadPoolExecutor(THREADS) as threads:
            adjustment = _adjustment_within(_MAX_FINAL_WORK, atlas, region)
            region = adjustment.free
            # Better poses find more matches, so adjust once before matching again.
            adjustment.run(_QUICK_WIDTHS, threads)
            for keyframe in region[atlas.keyframes["state"][region] != CONVERGED].tolist():
                fuse_with_other_passes(atlas, keyframe)
            BundleAdjustment(atlas, region).run(_FINAL_WIDTHS, threads)
            atlas.keyframes["state"][region] = CONVERGED
        tried[region[region < len(tried)]] = True
        yield region


def _region_around(atlas: Atlas, keyframe: int, size: int) -> np.ndarray:
    """Return up to `size` keyframes of one map, nearest to a keyframe first."""
    hops = dijkstra(keyframe_graph(atlas), directed=False, indices=keyframe, unweighted=True)
    in_map = np.flatnonzero(np.isfinite(hops))
    return in_map[np.argsort(hops[in_map], kind="stable")[: min(size, MAX_REGION_KEYFRAMES)]]


def _adjustment_within(
    max_work: float, atlas: Atlas, nearest_first: np.ndarray
) -> BundleAdjustment:
    """Set up the adjustment of as many of the keyframes as that work allows."""
    while True:
        adjustment = BundleAdjustment(atlas, np.sort(nearest_first))
        if adjustment.work <= max_work or len(nearest_first) == 1:
            return adjustment
        share = _MARGIN * (max_work / adjustment.work) ** _SIZE_EXPONENT
        nearest_first = nearest_first[: max(int(share * len(nearest_first)), 1)]
