"""Keeps one sensor's stamps rising, whatever its clock does."""

from typing import Generic, TypeVar

from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.sensors.measurements import Measurement

Kind = TypeVar("Kind", bound=Measurement)

# A stamp this far ahead waits for the next one. A lower bound catches smaller glitches, but delays
# every measurement of a slow sensor.
_JUMP_NS = 200_000_000
# After a smaller step back, the stamps soon catch up by themselves.
_STEP_BACK_NS = 1_000_000_000
# This many stamps in a row must be behind, so that a few wrong ones do not end a session.
_STEP_BACK_COUNT = 5


class Timeline(Generic[Kind]):
    """Passes on a sensor's measurements, without those whose stamps repeat or are outliers."""

    def __init__(self, faults: Faults, name: str) -> None:
        self._faults, self._name = faults, name
        self._newest_ns: int | None = None
        self._unconfirmed: list[Kind] = []
        self._behind = 0

    @property
    def stepped_back(self) -> bool:
        """Whether the stamps have stayed far behind, as when a clock is set or a bag loops."""
        return self._behind >= _STEP_BACK_COUNT

    def admit(self, measurement: Kind) -> list[Kind]:
        """Take a measurement, and return those that may now be used.

        One whose stamp jumps ahead is held back until the next stamp confirms the jump.
        """
        stamp_ns = measurement.stamp_ns
        admitted = [each for each in self._unconfirmed if each.stamp_ns <= stamp_ns]
        if admitted:
            self._newest_ns = admitted[0].stamp_ns
        elif self._unconfirmed:
            self._count_skipped()
        lead_ns = _JUMP_NS if self._newest_ns is None else stamp_ns - self._newest_ns
        self._unconfirmed = [measurement] if lead_ns >= _JUMP_NS else []
        self._behind = self._behind + 1 if lead_ns < -_STEP_BACK_NS else 0
        if lead_ns <= 0:
            self._count_skipped()
        elif not self._unconfirmed:
            self._newest_ns = stamp_ns
            admitted.append(measurement)
        return admitted

    def _count_skipped(self) -> None:
        warning = f"skipping {self._name} whose stamps repeat or are out of order"
        self._faults.add(Fault.STRAY_STAMPS, warning)
