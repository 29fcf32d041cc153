"""Runs a live server's mapping on a second thread, so that acknowledgements never wait for it.

A thread is enough, because the kernels and the matrix products release the interpreter's lock.
"""

import logging
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.server.server import Server

Result = TypeVar("Result")

_IDLE_S = 0.01  # the wait before the mapper looks for new messages again
# The receiving thread gives up the lock some dozens of times for a batch, and each time may wait
# this long to get it back. Python's default is five times longer.
_SWITCH_INTERVAL_S = 0.001

_log = logging.getLogger("mr_slam.server")


class MappingThread:
    """Maps for a deferred `Server`. While it runs, only tasks given to it may read the maps."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._tasks: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._adjustment: Iterator[None] | None = None
        self._stop = threading.Event()
        self._outcome: Future[None] = Future()

    @contextmanager
    def running(self) -> Iterator["MappingThread"]:
        """Run the thread while the context lasts. It ends after its present piece of work."""
        usual_interval_s, thread = (
            sys.getswitchinterval(),
            threading.Thread(target=self._run, name="mapper"),
        )
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        thread.start()
        try:
            yield self
        finally:
            self._stop.set()
            thread.join()
            sys.setswitchinterval(usual_interval_s)
        self.check()

    def check(self) -> None:
        """Raise the error that has ended the thread, if one has."""
        if self._outcome.done():
            self._outcome.result()

    def submit(self, task: Callable[[], Result]) -> Future[Result]:
        """Run a task between two keyframes. An `InputError` goes to its future."""
        future: Future[Result] = Future()
        self._tasks.put((task, future))
        return future

    def request_adjustment(self) -> str:
        """Start adjusting every map to convergence, and say what became of the request."""
        if self._adjustment:
            return "a bundle adjustment is already under way"
        self._adjustment = self._server.adjustment_steps()
        return "the bundle adjustment has started"

    def _run(self) -> None:
        try:
            while not self._stop.is_set():
                self._step()
            while not self._tasks.empty():
                self._run_task(*self._tasks.get())
            self._outcome.set_result(None)
        except BaseException as error:  # noqa: BLE001 - `check` raises it on the other thread
            self._outcome.set_exception(error)

    def _step(self) -> None:
        if not self._tasks.empty():
            self._run_task(*self._tasks.get())
        if self._server.work():
            return
        if not self._adjustment:
            self._stop.wait(_IDLE_S)
            return
        try:
            next(self._adjustment)
        except StopIteration:
            self._adjustment = None
            _log.info("the bundle adjustment is done")

    @staticmethod
    def _run_task(task: Callable[[], Any], future: Future[Any]) -> None:
        try:
            future.set_result(task())
        except InputError as error:
            future.set_exception(error)
