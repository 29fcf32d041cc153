"""Checks the form of what a caller gives a robot, and copies it out of the caller's buffers."""

import math
from collections import defaultdict
from numbers import Real

import numpy as np

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.sensors.measurements import (
    Frame,
    ImuSample,
    Measurement,
    PoseSample,
    Sample,
)
from mr_slam_descriptors.sensors.rig import Rig
from mr_slam_descriptors.sensors.stamp_units import wrong_unit

# The unit is judged from this many of a sensor's first stamps, which is more than a driver batches.
_STAMPS_TO_JUDGE_UNIT = {Frame: 20, PoseSample: 20, ImuSample: 100}


class InputCheck:
    """Raises `InputError` for a measurement of the wrong type, shape or unit of time."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._first_stamps: dict[type, set[float]] = defaultdict(set)

    def checked_copy(self, measurement: Measurement) -> Measurement:
        """Return a copy that the robot may keep, with its stamp as a Python integer."""
        if isinstance(measurement, Frame):
            return Frame(self._stamp_ns(measurement, Frame), self._images(measurement))
        return self._sample(measurement)

    def _images(self, frame: Frame) -> tuple[np.ndarray, ...]:
        if not len(frame.images):
            raise InputError(f"the frame with the stamp {frame.stamp_ns} has no image")
        images = []
        for image, camera in zip(frame.images, self._rig.cameras, strict=False):
            shape = camera.size[::-1]
            if image.shape != shape or image.dtype != np.uint8:
                raise InputError(
                    f"an image is {image.dtype} of shape {image.shape}, but its camera's are uint8 "
                    f"of shape {shape}"
                )
            images.append(np.array(image, order="C"))
        return tuple(images)

    def _sample(self, sample: Sample) -> Sample:
        kind, length = (ImuSample, 3) if self._rig.has_imu else (PoseSample, 4)
        if not isinstance(sample, kind) or (len(sample[1]), len(sample[2])) != (3, length):
            raise InputError(
                f"this rig takes {kind.__name__}s of 3 and {length} numbers, but got {sample}"
            )
        stamp_ns = self._stamp_ns(sample, kind)
        return kind(stamp_ns, tuple(map(float, sample[1])), tuple(map(float, sample[2])))

    def _stamp_ns(self, measurement: Measurement, kind: type) -> int:
        """Return the stamp as an integer, and check the unit of each sensor's first stamps."""
        stamp, name = measurement.stamp_ns, kind.__name__
        if not (isinstance(stamp, int | Real) and math.isfinite(stamp)):
            raise InputError(f"the stamp_ns of a {name} is {stamp!r}, not a number of nanoseconds")
        first, needed = self._first_stamps[kind], _STAMPS_TO_JUDGE_UNIT[kind]
        if len(first) < needed:
            if len(first) == needed - 1 and (unit := wrong_unit({*first, stamp}, kind)):
                raise InputError(
                    f"the {name}s seem to be stamped in {unit}, such as {stamp}; "
                    "stamp_ns must be in nanoseconds"
                )
            first.add(stamp)
        return int(stamp)
