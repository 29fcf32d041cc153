"""The faults in a robot's data that it survives. Each kind is counted, and logged once."""

import logging
from collections import Counter
from enum import StrEnum, auto


class Fault(StrEnum):
    """The kinds of fault. Each version of the wire format lists those whose counts it carries."""

    DAMAGED_MESSAGES = auto()  # images or other messages that could not be decoded
    MISSING_FRAMES = auto()  # by the gaps in the stamps, so damaged ones too
    STRAY_STAMPS = auto()  # repeated, backward, or far ahead
    IMPOSSIBLE_SAMPLES = auto()
    UNCOVERED_FRAMES = auto()  # outside the stamps of the IMU, or of the robot's own odometry
    UNPAIRED_FRAMES = auto()
    THINNED_KEYFRAMES = auto()
    REFUSED_CORRECTIONS = auto()
    # These count the frames at which the odometry could not be trusted, by the cause.
    BLIND_FRAMES = auto()
    CONTRADICTED_FRAMES = auto()
    UNSCALED_FRAMES = auto()
    INTERRUPTED_FRAMES = auto()


class Faults:
    """Counts faults by kind, and keeps one warning for each kind."""

    def __init__(self, log: logging.Logger | None = None) -> None:
        """Warnings also go to `log`, if one is given."""
        self.counts: Counter[Fault] = Counter()
        self.warnings: dict[Fault, str] = {}  # the first of each kind
        self._log = log

    def add(self, fault: Fault, warning: str, count: int = 1, warn_at: int = 1) -> None:
        """Count faults. Warn once, when the count of their kind reaches `warn_at`."""
        self.counts[fault] += count
        if self.counts[fault] >= warn_at and fault not in self.warnings:
            self.warnings[fault] = warning
            if self._log:
                self._log.warning(warning)
