"""What goes wrong with a robot's data and is survived: each kind is counted, and logged once."""

import logging
from collections import Counter
from enum import StrEnum, auto


class Fault(StrEnum):
    """Their order is that on the wire."""

    DAMAGED_MESSAGES = auto()  # images or other messages that could not be decoded
    MISSING_FRAMES = auto()  # by the gaps in the stamps, so damaged ones too
    STRAY_STAMPS = auto()  # repeated, backward, or far ahead
    IMPOSSIBLE_SAMPLES = auto()
    UNCOVERED_FRAMES = auto()  # outside the stamps of the IMU, or of the robot's own odometry
    UNPAIRED_FRAMES = auto()
    THINNED_KEYFRAMES = auto()
    REFUSED_CORRECTIONS = auto()


class Faults:
    def __init__(self, log: logging.Logger | None = None) -> None:
        """Without a log, they are only counted."""
        self.counts: Counter[Fault] = Counter()
        self.complaints: dict[Fault, str] = {}  # the first of each kind
        self._log = log

    def add(self, fault: Fault, complaint: str, count: int = 1, notable: int = 1) -> None:
        """The complaint is made once there are `notable` of its kind."""
        self.counts[fault] += count
        if self.counts[fault] >= notable and fault not in self.complaints:
            self.complaints[fault] = complaint
            if self._log:
                self._log.warning(complaint)
