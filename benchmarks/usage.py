"""Measures the time and memory that a process and its children use."""

import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float
    peak_mb: float  # of the largest single process


class Measured:
    """A command that has been started, and whose usage `wait` returns."""

    def __init__(self, command: Sequence[object]) -> None:
        self._start_s = time.monotonic()
        self._process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)

    def wait(self) -> Usage:
        _, status, used = os.wait4(self._process.pid, 0)
        self._process.returncode = os.waitstatus_to_exitcode(status)
        if self._process.returncode:
            raise subprocess.CalledProcessError(self._process.returncode, self._process.args)
        wall_s = time.monotonic() - self._start_s
        return Usage(wall_s, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
