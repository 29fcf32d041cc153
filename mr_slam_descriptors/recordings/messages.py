"""From `sensor_msgs` messages, a bag's or a live topic's, to samples and frames."""

from typing import Any

import numpy as np

from mr_slam_descriptors.errors import InputError, blaming
from mr_slam_descriptors.sensors import Frame, ImuSample

GREY_ENCODINGS = ("mono8", "8UC1")
_MAX_WAITING = 10  # images of one camera that wait for the other's


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * 1_000_000_000 + message.header.stamp.nanosec)


def imu_sample(message: Any) -> ImuSample:
    w, a = message.angular_velocity, message.linear_acceleration
    return ImuSample(stamp_ns(message), (w.x, w.y, w.z), (a.x, a.y, a.z))


def mono8_pixels(message: Any, source: str) -> np.ndarray:
    """The message's own memory, seen as an image."""
    if message.encoding not in GREY_ENCODINGS:
        raise InputError(f"{source}: the encoding is {message.encoding!r}, but must be mono8")
    with blaming(f"{source}: unreadable image", ValueError):
        return pixel_rows(message, message.width)


def pixel_rows(message: Any, row_bytes: int) -> np.ndarray:
    """The image's bytes without the padding after each row. ValueError if there are too few."""
    rows = np.frombuffer(message.data, np.uint8).reshape(message.height, message.step)
    return rows[:, :row_bytes].reshape(message.height, row_bytes)


class FrameAssembler:
    """Pairs the cameras' images by stamp. One whose partner never comes is a frame alone."""

    def __init__(self, cameras: int) -> None:
        self._waiting: list[dict[int, np.ndarray]] = [{} for _ in range(cameras)]

    def add(self, camera: int, stamp_ns: int, image: np.ndarray) -> list[Frame]:
        waiting = self._waiting[camera]
        waiting[stamp_ns] = image
        if all(stamp_ns in images for images in self._waiting):
            return self.flush(stamp_ns)
        return self.flush(min(waiting)) if len(waiting) > _MAX_WAITING else []

    def flush(self, until_ns: float = np.inf) -> list[Frame]:
        frames = [
            Frame(stamp, tuple(images[stamp] for images in self._waiting if stamp in images))
            for stamp in sorted(self._waiting[0])
            if stamp <= until_ns
        ]
        self._waiting = [{s: v for s, v in each.items() if s > until_ns} for each in self._waiting]
        return frames
