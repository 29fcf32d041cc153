"""How the project's programs behave as processes: threads, signals and exit status."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from mr_slam_descriptors.errors import InputError

INTERRUPTED = 130


def exit_with(main: Callable[[], int | None]) -> NoReturn:
    """Run a program. Bad input ends it with one line, and Ctrl-C with none."""
    try:
        sys.exit(main())
    except InputError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Inside, Ctrl-C and SIGTERM only set the event, so that the work can end in good order."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda *_: stop.set()) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def limit_library_threads() -> None:
    """The images and matrices are small: thread pools only take cores from the other robots.

    It reaches the libraries that are loaded already.
    """
    import cv2
    import threadpoolctl

    cv2.setNumThreads(0)
    threadpoolctl.threadpool_limits(1)
