"""How the project's programs behave as processes: threads, signals and exit status."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from mr_slam_descriptors.errors import InputError

INTERRUPTED = 130


def exit_with(main: Callable[[], int | None]) -> NoReturn:
    """Run a program. Bad input ends it with one line; Ctrl-C or a closed pipe, with none."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        sys.exit(main())
    except InputError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def load(module: str) -> ModuleType:
    """Import one of the project's modules, which may compile its kernels.

    Ctrl-C meanwhile ends the process at once, as numba and gtsam would turn it into a traceback.
    """
    with _handling(signal.SIG_DFL, signal.SIGINT):
        return import_module(f"mr_slam_descriptors.{module}")


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Inside, Ctrl-C, SIGTERM and a hang-up only set the event, so that work ends in good order."""
    stop = threading.Event()
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # nohup
    with _handling(lambda *_: stop.set(), signal.SIGINT, signal.SIGTERM, *hang_up):
        yield stop


def with_workers() -> AbstractContextManager[None]:
    """Inside, a closed pipe leads to a worker, and so does not end the program."""
    return _handling(signal.SIG_IGN, signal.SIGPIPE)


def become_worker() -> None:
    """A worker leaves signals to its parent, and never outlives it."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    limit_library_threads()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def limit_library_threads() -> None:
    """The images and matrices are small: thread pools only take cores from the other robots.

    It reaches the libraries that are loaded already.
    """
    import cv2
    import threadpoolctl

    cv2.setNumThreads(0)
    threadpoolctl.threadpool_limits(1)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


@contextmanager
def _handling(handler: Any, *numbers: signal.Signals) -> Iterator[None]:
    before = [signal.signal(number, handler) for number in numbers]
    try:
        yield
    finally:
        for number, previous in zip(numbers, before, strict=True):
            signal.signal(number, previous)
