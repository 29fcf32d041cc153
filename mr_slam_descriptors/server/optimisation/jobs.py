"""Runs an optimisation in a child process, so that its death costs only that optimisation.

A thread would not do: gtsam holds the interpreter's lock, and a fault in it ends the process.
"""

import logging
import os
import signal
import time
from collections.abc import Callable
from multiprocessing import Pipe
from typing import Any, Generic, TypeVar

from threadpoolctl import threadpool_limits

Result = TypeVar("Result")

_log = logging.getLogger("mr_slam.server")


class Job(Generic[Result]):
    """One call of a pure function. The child is forked, so the argument is not copied."""

    def __init__(self, function: Callable[[Any], Result], argument: Any) -> None:
        self.cpu_s = 0.0
        self._name = function.__name__
        self._reader, writer = Pipe(duplex=False)
        self._pid = os.fork()
        if self._pid == 0:
            try:
                self._reader.close()
                signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
                threadpool_limits(1)
                writer.send((function(argument), time.process_time()))
            except Exception:  # noqa: BLE001 - the child must never return into its parent's code
                _log.exception("%s failed", self._name)
            finally:
                os._exit(0)
        writer.close()

    @property
    def done(self) -> bool:
        return self._reader.poll()

    def result(self) -> Result | None:
        """Wait for the result. Return None, with a warning, if the child died without one."""
        try:
            result, self.cpu_s = self._reader.recv()
        except (EOFError, OSError):
            _log.warning("the optimiser died in %s; the map stays as it was", self._name)
            return None
        finally:
            self.cancel()
        return result

    def cancel(self) -> None:
        if not self._reader.closed:
            self._reader.close()
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
