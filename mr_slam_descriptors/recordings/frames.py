"""From each camera's images, as they come, to frames."""

from collections.abc import Callable, Sequence

import numpy as np

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.recordings.bit_depth import BitDepth
from mr_slam_descriptors.recordings.calibration import Calibration
from mr_slam_descriptors.sensors.measurements import Frame

PAIRING_NS = 1_000_000  # cameras on one trigger are often stamped microseconds apart
_MAX_WAITING = 10  # images of one camera that wait for the other's


class FrameAssembler:
    """Pairs the cameras' images by stamp. One whose partner never comes is a frame alone."""

    def __init__(
        self,
        calibration: Calibration,
        faults: Faults,
        sampled_bits: Sequence[int | None] = (None, None),
    ) -> None:
        self._calibration, self._faults = calibration, faults
        cameras = calibration.rig.cameras
        self._waiting: list[list[tuple[int, np.ndarray]]] = [[] for _ in cameras]
        self._depths = list(map(BitDepth, calibration.bit_depths, sampled_bits))
        self._fitting = [False for _ in cameras]

    def add(
        self, camera: int, stamp_ns: int, source: str, decode: Callable[[], np.ndarray]
    ) -> list[Frame]:
        """A damaged image is skipped. A first image of the wrong size is an error."""
        image = None
        try:
            image = decode()
            self._calibration.check_size(camera, (image.shape[1], image.shape[0]), source)
        except InputError as error:
            if image is not None and not self._fitting[camera]:
                raise
            self._faults.add(Fault.DAMAGED_MESSAGES, f"skipping what is damaged, first {error}")
            return []
        self._fitting[camera] = True
        self._waiting[camera].append((stamp_ns, self._depths[camera].to_8_bits(image, source)))
        return self._release(camera, stamp_ns)

    def flush(self) -> list[Frame]:
        return self._alone(len(self._waiting[0]))

    def _release(self, camera: int, stamp_ns: int) -> list[Frame]:
        if len(self._waiting) == 1:
            return self.flush()
        firsts, seconds = self._waiting
        for index, (other_ns, _) in enumerate(self._waiting[1 - camera]):
            if abs(other_ns - stamp_ns) <= PAIRING_NS:
                first, second = (index, len(seconds) - 1) if camera else (len(firsts) - 1, index)
                pair = Frame(firsts[first][0], (firsts.pop(first)[1], seconds[second][1]))
                del seconds[: second + 1]
                return [*self._alone(first), pair]
        del seconds[:-_MAX_WAITING]
        return self._alone(max(len(firsts) - _MAX_WAITING, 0))

    def _alone(self, count: int) -> list[Frame]:
        frames = [Frame(stamp_ns, (image,)) for stamp_ns, image in self._waiting[0][:count]]
        del self._waiting[0][:count]
        return frames
