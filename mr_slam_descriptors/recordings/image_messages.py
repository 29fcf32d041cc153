"""Converts ROS image messages to grey arrays, in the same way for bags and for live topics.

A library converts the pixels: cv_bridge in the nodes, and rosbags-image for bags. This module
gives that library a message that it reads correctly, and turns damage into an InputError.
"""

from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import cv2
import numpy as np

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.recordings.images import decode_grey

# Takes a raw image message and the encoding to convert it to, and returns the pixels.
Converter = Callable[[Any, str], np.ndarray]

_BAYER_PATTERNS = ("bayer_rggb", "bayer_bggr", "bayer_gbrg", "bayer_grbg")
_CHANNELS = {"mono": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}
_CHANNELS |= dict.fromkeys(_BAYER_PATTERNS, 1)
_BYTES_PER_PIXEL = {
    **{f"{name}8": channels for name, channels in _CHANNELS.items()},
    **{f"{name}16": 2 * channels for name, channels in _CHANNELS.items()},
    "yuv422": 2,
    "yuv422_yuy2": 2,
}
# OpenCV's type names say nothing of colour, so they are taken to be in OpenCV's usual order.
_ALIASES = {"8UC1": "mono8", "16UC1": "mono16", "8UC3": "bgr8", "8UC4": "bgra8"}
_ALIASES |= {"uyvy": "yuv422", "yuyv": "yuv422_yuy2"}


@dataclass(frozen=True)
class _UnpaddedImage:
    """The fields of a sensor_msgs/Image that the libraries read. Its rows have no padding."""

    encoding: str
    height: int
    width: int
    step: int
    is_bigendian: bool
    data: np.ndarray


def to_grey(message: Any, source: str, convert: Converter) -> np.ndarray:
    """Convert a raw or compressed image message to a grey (H, W) array of 8 or 16 bits.

    A mono8 image is not copied: the array is a view of the message's data.
    """
    # cv_bridge's errors are TypeErrors, and rosbags-image passes on OpenCV's.
    with as_input_error(f"{source}: unreadable image", ValueError, TypeError, cv2.error):
        if hasattr(message, "format"):
            return _compressed_to_grey(message, source, convert)
        return _raw_to_grey(message, source, convert)


def _raw_to_grey(message: Any, source: str, convert: Converter) -> np.ndarray:
    encoding = _ALIASES.get(message.encoding, message.encoding)
    if encoding not in _BYTES_PER_PIXEL:
        raise InputError(
            f"{source}: the encoding is {message.encoding!r}, but must be grey, colour or "
            "Bayer in 8 or 16 bits, or YUV 4:2:2"
        )
    # rosbags-image and older releases of cv_bridge ignore `step`, and would shear a padded image.
    # Each reshape also refuses data whose length contradicts the message's sizes.
    height, row_bytes = message.height, message.width * _BYTES_PER_PIXEL[encoding]
    padded_rows = np.frombuffer(message.data, np.uint8).reshape(height, message.step)
    rows = padded_rows[:, :row_bytes].reshape(height, row_bytes)
    if not rows.size:
        raise ValueError("it has no pixels")
    if encoding == "mono8":
        return rows
    if encoding == "yuv422_yuy2":  # older releases of cv_bridge do not know it
        return rows[:, ::2]  # every other byte is a pixel's brightness
    return _convert_rows(rows, encoding, bool(message.is_bigendian), convert)


def _compressed_to_grey(message: Any, source: str, convert: Converter) -> np.ndarray:
    """Decode a compressed image with Pillow, and demosaic it if it is a Bayer image.

    The ROS libraries would not do here: rosbags-image cuts a 16-bit PNG to 8 bits, and both use
    OpenCV's decoder, which may fill in a truncated JPEG without an error.
    """
    image = decode_grey(BytesIO(message.data), source)
    pattern = message.format.split(";")[0].removesuffix("8").removesuffix("16")
    if pattern not in _BAYER_PATTERNS:
        return image
    encoding = f"{pattern}{8 * image.itemsize}"
    little_endian = image.astype(image.dtype.newbyteorder("<"))
    return _convert_rows(little_endian.view(np.uint8), encoding, False, convert)


def _convert_rows(
    rows: np.ndarray, encoding: str, is_bigendian: bool, convert: Converter
) -> np.ndarray:
    """Convert an image, given as rows of bytes, to grey. It keeps its bit depth."""
    height, step = rows.shape
    width = step // _BYTES_PER_PIXEL[encoding]
    data = np.ascontiguousarray(rows).ravel()
    message = _UnpaddedImage(encoding, height, width, step, is_bigendian, data)
    return convert(message, "mono16" if encoding.endswith("16") else "mono8")
