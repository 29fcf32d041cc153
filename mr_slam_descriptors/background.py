"""Does a live server's slow work in other processes, so that receiving never waits for it.

Threads would not do, as gtsam holds the interpreter's lock while it solves.
"""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, Self

from mr_slam_descriptors.process import limit_library_threads
from mr_slam_descriptors.server.adjustment import adjust
from mr_slam_descriptors.server.atlas import Atlas, build_atlas
from mr_slam_descriptors.server.server import Server

_ATLAS_PERIOD_S = 1.0

_log = logging.getLogger("mr_slam.server")


class Background:
    """A context, in which the owner calls `poll` between messages."""

    def __init__(self, server: Server) -> None:
        self._server, self._next_atlas_s = server, 0.0
        spawn = multiprocessing.get_context("spawn")  # a fork would inherit the threads of DDS
        self._mapper, self._adjuster = (ProcessPoolExecutor(1, spawn, _settle_in) for _ in range(2))
        self._atlas: Future[Atlas] | None = None
        self._adjustments: list[Future[Any]] = []

    def __enter__(self) -> Self:
        # The command line lets a closed pipe end the process, but these pipes lead to workers.
        self._on_closed_pipe = signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        return self

    def __exit__(self, *_: object) -> None:
        """Adjustments are abandoned: the one that ends a run covers all that they would."""
        if self._atlas:
            self._server.adopt(self._atlas.result())
        self._mapper.shutdown()
        for worker in multiprocessing.active_children():
            worker.kill()
        self._adjuster.shutdown()
        signal.signal(signal.SIGPIPE, self._on_closed_pipe)

    def poll(self) -> None:
        if self._atlas and self._atlas.done():
            self._server.adopt(self._atlas.result())
            self._atlas = None
        # An atlas under way knows nothing of the adjustment, and would replace its poses.
        while self._adjustments and self._adjustments[0].done() and not self._atlas:
            self._server.adopt_adjustment(self._adjustments.pop(0).result())
            if not self._adjustments:
                _log.info("the bundle adjustment is done")
        if not self._atlas and time.monotonic() > self._next_atlas_s:
            self._next_atlas_s = time.monotonic() + _ATLAS_PERIOD_S
            if snapshot := self._server.snapshot():
                self._atlas = self._mapper.submit(build_atlas, snapshot)

    def request_adjustment(self) -> None:
        if self._adjustments:
            _log.info("a bundle adjustment is already under way")
            return
        self._adjustments = [self._adjuster.submit(adjust, each) for each in self._server.bundles()]
        _log.info("adjusting %d map(s)", len(self._adjustments))


def _settle_in() -> None:
    """A worker leaves signals to the server, and never outlives it."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    limit_library_threads()
    server = multiprocessing.parent_process()
    assert server
    threading.Thread(target=_exit_after, args=[server.join], daemon=True).start()


def _exit_after(wait: Callable[[], None]) -> None:
    wait()
    os._exit(1)
