"""Keeps one sensor's stamps rising, whatever its clock does."""

from typing import Generic, TypeVar

from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.sensors.measurements import Measurement

Kind = TypeVar("Kind", bound=Measurement)

_LEAP_NS = 200_000_000
_STEP_BACK_NS = 1_000_000_000  # less than this, and the stamps soon catch up by themselves
_STEP_BACK_COUNT = 5


class Timeline(Generic[Kind]):
    def __init__(self, faults: Faults, name: str) -> None:
        self._faults, self._name = faults, name
        self._newest_ns: int | None = None
        self._suspect: list[Kind] = []
        self._behind = 0

    @property
    def stepped_back(self) -> bool:
        """Whether the stamps have stayed far behind, as when a clock is set or a bag loops."""
        return self._behind >= _STEP_BACK_COUNT

    def admit(self, measurement: Kind) -> list[Kind]:
        """What may now be used. A leap ahead waits until the next stamp bears it out."""
        stamp_ns = measurement.stamp_ns
        admitted = [each for each in self._suspect if each.stamp_ns <= stamp_ns]
        if admitted:
            self._newest_ns = admitted[0].stamp_ns
        elif self._suspect:
            self._complain()
        lead_ns = _LEAP_NS if self._newest_ns is None else stamp_ns - self._newest_ns
        self._suspect = [measurement] if lead_ns >= _LEAP_NS else []
        self._behind = self._behind + 1 if lead_ns < -_STEP_BACK_NS else 0
        if lead_ns <= 0:
            self._complain()
        elif not self._suspect:
            self._newest_ns = stamp_ns
            admitted.append(measurement)
        return admitted

    def _complain(self) -> None:
        complaint = f"skipping {self._name} whose stamps repeat or are out of order"
        self._faults.add(Fault.STRAY_STAMPS, complaint)
