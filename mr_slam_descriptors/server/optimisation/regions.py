"""Chooses the pieces of a map that bundle adjustment works on, and when.

Each piece has a bounded size, and each new keyframe pays for a bounded amount of work. So the cost
of a keyframe does not grow with the map.
"""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from scipy.sparse.csgraph import dijkstra

from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.local_mapping import fuse_with_other_passes, predecessors
from mr_slam_descriptors.server.map.tables import ADJUSTED, CONVERGED, NONE
from mr_slam_descriptors.server.optimisation.bundle_adjustment import PARTS, bundle_adjust
from mr_slam_descriptors.server.optimisation.pose_graph import keyframe_graph

MAX_REGION_KEYFRAMES = 3000  # such a region takes a few seconds, and a few hundred megabytes
# A session's newest keyframes are adjusted at every second one. Longer windows gained nothing.
WINDOW_KEYFRAMES, WINDOW_STRIDE = 8, 2
# Each keyframe that the map keeps pays for adjusting this many, and a redundant one for one. More
# lowers the live error a little, and costs CPU.
CREDIT_PER_KEYFRAME = 10
_LEAST_COST = 40  # the fixed cost of an adjustment, in keyframes
# The widths of the Cauchy kernel, step by step. A wide first step lets new matches pull.
_QUICK_WIDTHS, _FINAL_WIDTHS = (2.0, 1.0), (2.0, *[0.7] * 8)

_log = logging.getLogger("mr_slam.server")


@contextmanager
def optimiser_may_fail(name: str) -> Iterator[None]:
    """An optimiser changes the map only once it has succeeded, so a failure costs nothing else."""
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
            bundle_adjust(atlas, window, _QUICK_WIDTHS, local=True)


def region_around(atlas: Atlas, keyframe: int) -> np.ndarray:
    """Return a keyframe's whole map or, if that is too large, the part that is nearest to it."""
    keyframes = atlas.keyframes_in(int(atlas.map_of(keyframe)))
    if len(keyframes) > MAX_REGION_KEYFRAMES:
        hops = dijkstra(keyframe_graph(atlas), directed=False, indices=keyframe, unweighted=True)
        keyframes = np.sort(
            keyframes[np.argsort(hops[keyframes], kind="stable")[:MAX_REGION_KEYFRAMES]]
        )
    return keyframes


def cost_of(region: np.ndarray) -> int:
    return max(len(region), _LEAST_COST)


def adjust_region(atlas: Atlas, region: np.ndarray) -> None:
    """Improve a region quickly."""
    atlas.keyframes["state"][region] = ADJUSTED
    with optimiser_may_fail("bundle adjustment"):
        bundle_adjust(atlas, region, _QUICK_WIDTHS)


def converge_region(atlas: Atlas, region: np.ndarray) -> None:
    """Match a region's keyframes again, and adjust it to convergence on two cores."""
    atlas.keyframes["state"][region] = CONVERGED
    with optimiser_may_fail("bundle adjustment"), ThreadPoolExecutor(PARTS) as threads:
        bundle_adjust(atlas, region, _QUICK_WIDTHS, threads.map)
        for keyframe in region.tolist():
            fuse_with_other_passes(atlas, keyframe)
        bundle_adjust(atlas, region, _FINAL_WIDTHS, threads.map)
