"""Image messages in every encoding, which bags and nodes must both convert to the same grey."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.bit_depth import BitDepth

RGB = np.full((6, 8, 3), (200, 100, 20), np.uint8)
LUMA = round(0.299 * 200 + 0.587 * 100 + 0.114 * 20)


def raw(pixels, encoding):
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(6, -1), ((0, 0), (0, 4)))
    layout = {"height": 6, "width": 8, "step": rows.shape[1], "data": rows.tobytes()}
    return SimpleNamespace(encoding=encoding, is_bigendian=pixels.dtype.byteorder == ">", **layout)


def mosaic(pattern):
    return np.tile(RGB[0, 0, ["rgb".index(letter) for letter in pattern]].reshape(2, 2), (3, 4))


def compressed(pixels, form, suffix=".png"):
    return SimpleNamespace(format=form, data=cv2.imencode(suffix, pixels)[1].tobytes())


def changed(message, **fields):
    return SimpleNamespace(**(vars(message) | fields))


MESSAGES = {
    "mono8": raw(np.full((6, 8), LUMA, np.uint8), "mono8"),
    "rgb8": raw(RGB, "rgb8"),
    "bgra8": raw(RGB[..., [2, 1, 0, 0]], "bgra8"),
    "bgr16": raw(RGB[..., ::-1].astype("<u2") * 257, "bgr16"),
    "big-endian": raw(np.full((6, 8), LUMA << 8, ">u2"), "mono16"),
    "12 bits of 16": raw(np.full((6, 8), LUMA << 4, "<u2"), "16UC1"),
    "8UC3": raw(RGB[..., ::-1], "8UC3"),
    "yuyv": raw(np.full((6, 8, 2), (LUMA, 7), np.uint8), "yuyv"),
    "uyvy": raw(np.full((6, 8, 2), (7, LUMA), np.uint8), "yuv422"),
    **{p: raw(mosaic(p), f"bayer_{p}8") for p in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer16": raw(mosaic("grbg").astype("<u2") << 2, "bayer_grbg16"),
    "png": compressed(RGB[..., ::-1], "bgr8; png compressed bgr8"),
    "png of 12 bits": compressed(np.full((6, 8), LUMA << 4, np.uint16), "mono16; png"),
    "png of a mosaic": compressed(mosaic("gbrg"), "bayer_gbrg8; png compressed "),
}

NOISE = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
JPEG = compressed(NOISE, "jpeg", ".jpg")
DAMAGED = {
    **{
        f"short {name}": changed(each, data=each.data[:-1])
        for name, each in MESSAGES.items()
        if hasattr(each, "step")
    },
    "rows wider than the step": changed(MESSAGES["mono8"], width=13),
    "no pixels": changed(MESSAGES["rgb8"], height=0, data=b""),
    "unknown encoding": raw(RGB, "h264"),
    "truncated jpeg": changed(JPEG, data=JPEG.data[: len(JPEG.data) // 2]),
}


def assert_gives_the_grey(grey_image, message):
    image = BitDepth().to_8_bits(grey_image(message, "/cam"))
    assert (image.shape, image.dtype) == ((6, 8), np.uint8)
    np.testing.assert_allclose(image, LUMA, atol=1)


def assert_is_refused(grey_image, message):
    with pytest.raises(InputError, match=r"^/cam: "):
        grey_image(message, "/cam")
