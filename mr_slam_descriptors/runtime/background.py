"""Does a live server's slow work in other processes, so that receiving never waits for it."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mr_slam_descriptors.server.optimisation.atlas import Atlas, build_atlas
from mr_slam_descriptors.server.optimisation.bundle_adjustment import Bundle, adjust
from mr_slam_descriptors.server.optimisation.jobs import Job
from mr_slam_descriptors.server.server import Server

_ATLAS_PERIOD_S = 1.0

_log = logging.getLogger("mr_slam.server")


class Background:
    """Its owner calls `poll` between messages."""

    def __init__(self, server: Server) -> None:
        self._server, self._next_atlas_s = server, 0.0
        self._atlas: Job[Atlas] | None = None
        self._adjustment: Job[dict[int, np.ndarray]] | None = None
        self._bundles: list[Bundle] = []  # that wait for their adjustment

    @contextmanager
    def running(self) -> Iterator["Background"]:
        """At the end adjustments are abandoned: the one that ends a run covers them all."""
        try:
            yield self
            if self._atlas:
                self._server.finish_atlas(self._atlas)
        finally:
            for job in (self._atlas, self._adjustment):
                if job:
                    job.cancel()

    def poll(self) -> None:
        if self._atlas and self._atlas.done:
            self._server.finish_atlas(self._atlas)
            self._atlas = None
        # An atlas under way knows nothing of the adjustment, and would replace its poses.
        if self._adjustment and self._adjustment.done and not self._atlas:
            self._server.finish_adjustment(self._adjustment)
            self._start_next_adjustment()
            if not self._adjustment:
                _log.info("the bundle adjustment is done")
        if not self._atlas and time.monotonic() > self._next_atlas_s:
            self._next_atlas_s = time.monotonic() + _ATLAS_PERIOD_S
            if snapshot := self._server.snapshot():
                self._atlas = Job(build_atlas, snapshot)

    def request_adjustment(self) -> str:
        """Returns what became of the request."""
        if self._adjustment:
            return "a bundle adjustment is already under way"
        self._bundles = self._server.bundles()
        count = len(self._bundles)
        self._start_next_adjustment()
        return f"adjusting {count} map(s)"

    def _start_next_adjustment(self) -> None:
        self._adjustment = Job(adjust, self._bundles.pop(0)) if self._bundles else None
