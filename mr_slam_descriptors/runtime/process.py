"""Sets how the project's programs behave as processes: threads, signals and exit status."""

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

INTERRUPTED = 130  # the exit status that shells give to a program that Ctrl-C ended


def exit_with(main: Callable[[], int | None]) -> NoReturn:
    """Run a program's main function, and exit with its status.

    Bad input ends the program with a one-line message. Ctrl-C and a closed pipe end it silently.
    """
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        sys.exit(main())
    except InputError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def load(module: str) -> ModuleType:
    """Import one of the project's modules, which may have to compile its kernels.

    Ctrl-C during the import ends the process at once, because numba would turn it into a
    traceback.
    """
    with _handling(signal.SIG_DFL, signal.SIGINT):
        return import_module(f"mr_slam_descriptors.{module}")


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C, SIGTERM and a hang-up set, so that work can end in good order."""
    stop = threading.Event()
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup it must stay ignored
        signals.append(signal.SIGHUP)
    with _handling(lambda *_: stop.set(), *signals):
        yield stop


def with_workers() -> AbstractContextManager[None]:
    """Ignore SIGPIPE inside the block, so that a dead worker does not end the program."""
    return _handling(signal.SIG_IGN, signal.SIGPIPE)


def become_worker() -> None:
    """Make this process a worker, which leaves signals to its parent and never outlives it."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    limit_library_threads()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def limit_library_threads() -> None:
    """Turn off the thread pools of OpenCV and of the numerical libraries that are loaded so far.

    The images and matrices are small, so thread pools would only take cores from the other robots.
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
    """Install a handler for some signals, and restore the previous ones after the block."""
    before = [signal.signal(number, handler) for number in numbers]
    try:
        yield
    finally:
        for number, previous in zip(numbers, before, strict=True):
            signal.signal(number, previous)
