"""Assembles the images of a rig's cameras into frames, in the order in which they arrive."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.recordings.bit_depth import BitDepth
from mr_slam_descriptors.recordings.calibration import Calibration
from mr_slam_descriptors.sensors.measurements import Frame

# Two cameras on one trigger may be stamped this share of a period apart, and always this long.
# Images that are further apart may really be of different moments.
_PAIRING_SHARE, _LEAST_PAIRING_NS = 0.25, 1_000_000
_LONGEST_PERIOD_NS, _PERIOD_STAMPS = 100_000_000, 6
# This many images of one camera may wait for the other's. More would tolerate a later camera, but
# would delay the frames for longer when that camera fails.
_MAX_WAITING = 10


def pairing_tolerance_ns(stamps_ns: Sequence[int] | np.ndarray) -> int:
    """Return how far apart the stamps of a stereo pair may be, given some stamps of one camera."""
    steps_ns = sorted(later - earlier for earlier, later in pairwise(stamps_ns))
    period_ns = min(steps_ns[len(steps_ns) // 2], _LONGEST_PERIOD_NS) if steps_ns else 0
    return max(round(_PAIRING_SHARE * period_ns), _LEAST_PAIRING_NS)


class _StampedImage(NamedTuple):
    stamp_ns: int
    pixels: np.ndarray


class FrameAssembler:
    """Pairs the images of two cameras whose stamps are close.

    An image of cam0 whose partner never comes becomes a mono frame. Such an image of cam1 is
    dropped.
    """

    def __init__(
        self,
        calibration: Calibration,
        faults: Faults,
        sampled_bits: Sequence[int | None] = (None, None),
    ) -> None:
        self._calibration, self._faults = calibration, faults
        cameras = calibration.rig.cameras
        self._waiting: list[list[_StampedImage]] = [[] for _ in cameras]
        self._depths = list(map(BitDepth, calibration.bit_depths, sampled_bits))
        self._recent_stamps_ns: deque[int] = deque(maxlen=_PERIOD_STAMPS)  # of cam0
        self._size_confirmed = [False for _ in cameras]

    def add(
        self, camera: int, stamp_ns: int, source: str, decode: Callable[[], np.ndarray]
    ) -> list[Frame]:
        """Decode one camera's image, and return the frames that are now complete.

        A damaged image is skipped. So is one of the wrong size, unless the camera has had no image
        of the right size yet: then the calibration is wrong, which is an error.
        """
        image = None
        try:
            image = decode()
            self._calibration.check_size(camera, (image.shape[1], image.shape[0]), source)
        except InputError as error:
            if image is not None and not self._size_confirmed[camera]:
                raise
            self._faults.add(Fault.DAMAGED_MESSAGES, f"skipping what is damaged, first {error}")
            return []
        self._size_confirmed[camera] = True
        pixels = self._depths[camera].to_8_bits(image, source)
        self._waiting[camera].append(_StampedImage(stamp_ns, pixels))
        if len(self._waiting) == 1:
            return self.flush()
        if camera == 0:
            self._recent_stamps_ns.append(stamp_ns)
        return self._pair_newest(camera)

    def flush(self) -> list[Frame]:
        """Return every image of cam0 that still waits, as mono frames."""
        return self._release_as_mono(len(self._waiting[0]))

    def _pair_newest(self, camera: int) -> list[Frame]:
        """Pair a camera's newest image if its partner is there, and release the older images."""
        cam0, cam1 = self._waiting
        stamp_ns = self._waiting[camera][-1].stamp_ns
        others = cam1 if camera == 0 else cam0
        tolerance_ns = pairing_tolerance_ns(self._recent_stamps_ns)
        for index, other in enumerate(others):
            if abs(other.stamp_ns - stamp_ns) > tolerance_ns:
                continue
            if camera == 0:
                return self._release_pair(len(cam0) - 1, index)
            return self._release_pair(index, len(cam1) - 1)
        del cam1[:-_MAX_WAITING]
        return self._release_as_mono(max(len(cam0) - _MAX_WAITING, 0))

    def _release_pair(self, index0: int, index1: int) -> list[Frame]:
        """Return the stereo frame of two waiting images, after cam0's older images as mono ones."""
        cam0, cam1 = self._waiting
        first, second = cam0.pop(index0), cam1[index1]
        del cam1[: index1 + 1]
        stereo = Frame(first.stamp_ns, (first.pixels, second.pixels))
        return [*self._release_as_mono(index0), stereo]

    def _release_as_mono(self, count: int) -> list[Frame]:
        """Return the oldest `count` waiting images of cam0, as mono frames."""
        frames = [Frame(image.stamp_ns, (image.pixels,)) for image in self._waiting[0][:count]]
        del self._waiting[0][:count]
        return frames
