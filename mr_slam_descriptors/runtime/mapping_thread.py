"""Runs a live server's mapping on a second thread, so that acknowledgements never wait for it.

A thread is enough, because the kernels and the matrix products release the interpreter's lock.
"""

import gc
import logging
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.server.server import Server

Result = TypeVar("Result")

_IDLE_S = 0.01  # the wait before the mapper looks for new messages again
# The receiving thread gives up the lock some dozens of times for a batch, and each time may wait
# this long to get it back. Python's default is five times longer.
_SWITCH_INTERVAL_S = 0.001
_SHUTTING_DOWN = "the server is shutting down, and adjusts and saves as it does"

_log = logging.getLogger("mr_slam.server")


class MappingThread:
    """Maps for a deferred `Server`. While it runs, only tasks given to it may read the maps."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._tasks: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._adjustment: Iterator[None] | None = None
        self._stop = threading.Event()
        self._failure: InputError | None = None
        self._ended, self._ending = False, threading.Lock()  # no task is queued after the end

    @contextmanager
    def running(self) -> Iterator["MappingThread"]:
        """Run the thread while the context lasts. It ends after its present piece of work."""
        usual_interval_s = sys.getswitchinterval()
        thread = threading.Thread(target=self._run, name="mapper")
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        gc.freeze()  # or each full collection would hold the lock while it walks all the libraries
        thread.start()
        try:
            yield self
        finally:
            self._stop.set()
            thread.join()
            sys.setswitchinterval(usual_interval_s)
            gc.unfreeze()
        self.check()

    def check(self) -> None:
        """Raise the error that has ended the thread, if one has."""
        if self._failure:
            raise self._failure

    def submit(self, task: Callable[[], Result]) -> Future[Result]:
        """Run a task between two keyframes.

        The future gets an `InputError` if the task raises one, or if the thread has ended.
        """
        future: Future[Result] = Future()
        with self._ending:
            if self._ended:
                future.set_exception(self._failure or InputError(_SHUTTING_DOWN))
            else:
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
        except Exception as error:  # noqa: BLE001 - `check` raises it on the other thread
            self._failure = _in_one_line(error)
        with self._ending:
            self._ended = True
        while not self._tasks.empty():
            _, future = self._tasks.get()
            future.set_exception(self._failure or InputError(_SHUTTING_DOWN))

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
        except Exception as error:
            future.set_exception(_in_one_line(error))
            raise


def _in_one_line(error: Exception) -> InputError:
    """Return the error that ends the server, which names the cause and keeps it as `__cause__`."""
    if isinstance(error, InputError):
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]
    reason = " ".join(f"{type(error).__name__}: {error}".split())
    failure = InputError(
        f"mapping failed in {Path(place.filename).name}:{place.lineno} ({reason}); "
        "the saved map holds all that was acknowledged"
    )
    failure.__cause__ = error
    return failure
