"""From ROS messages, a bag's or a live topic's, to samples and grey images."""

from io import BytesIO
from typing import Any

import cv2
import numpy as np

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.recordings.images import decode_grey
from mr_slam_descriptors.sensors.measurements import ImuSample, PoseSample

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
IMU, ODOMETRY = "sensor_msgs/msg/Imu", "nav_msgs/msg/Odometry"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"

# By layout: channels, and the conversion to grey. OpenCV names a mosaic by its second row.
_LAYOUTS = {
    "mono": (1, None),
    "rgb": (3, cv2.COLOR_RGB2GRAY),
    "bgr": (3, cv2.COLOR_BGR2GRAY),
    "rgba": (4, cv2.COLOR_RGBA2GRAY),
    "bgra": (4, cv2.COLOR_BGRA2GRAY),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2GRAY),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2GRAY),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2GRAY),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2GRAY),
}
# By encoding: bytes a channel, channels, and the conversion.
_ENCODINGS = {
    f"{name}{8 * size}": (size, *layout) for name, layout in _LAYOUTS.items() for size in (1, 2)
}
_ENCODINGS |= {"8UC1": _ENCODINGS["mono8"], "16UC1": _ENCODINGS["mono16"]}
_ENCODINGS |= {"8UC3": _ENCODINGS["bgr8"], "8UC4": _ENCODINGS["bgra8"]}
_ENCODINGS |= dict.fromkeys(("yuv422", "uyvy"), (1, 2, cv2.COLOR_YUV2GRAY_UYVY))
_ENCODINGS |= dict.fromkeys(("yuv422_yuy2", "yuyv"), (1, 2, cv2.COLOR_YUV2GRAY_YUY2))


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * 1_000_000_000 + message.header.stamp.nanosec)


def imu_sample(message: Any) -> ImuSample:
    w, a = message.angular_velocity, message.linear_acceleration
    return ImuSample(stamp_ns(message), (w.x, w.y, w.z), (a.x, a.y, a.z))


def pose_sample(message: Any) -> PoseSample:
    p, q = message.pose.pose.position, message.pose.pose.orientation
    return PoseSample(stamp_ns(message), (p.x, p.y, p.z), (q.x, q.y, q.z, q.w))


def camera_info_topic(image_topic: str) -> str:
    """Beside the raw image, as image_transport has it."""
    folder, slash, _ = image_topic.removesuffix("/compressed").rpartition("/")
    return f"{folder}{slash}camera_info"


def grey_image(message: Any, source: str) -> np.ndarray:
    """(H, W) of 8 or 16 bits, from a raw or compressed image. mono8 is seen in place."""
    with as_input_error(f"{source}: unreadable image", ValueError, cv2.error):
        if hasattr(message, "format"):
            image = decode_grey(BytesIO(message.data), source)
            _, channels, code = _ENCODINGS.get(message.format.split(";")[0], _ENCODINGS["mono8"])
            return cv2.cvtColor(image, code) if code and channels == 1 else image
        if message.encoding not in _ENCODINGS:
            raise InputError(
                f"{source}: the encoding is {message.encoding!r}, but must be grey, colour or "
                "Bayer in 8 or 16 bits, or YUV 4:2:2"
            )
        size, channels, code = _ENCODINGS[message.encoding]
        rows = np.frombuffer(message.data, np.uint8).reshape(message.height, message.step)
        kind = np.dtype(f"{'>' if message.is_bigendian else '<'}u{size}")
        pixels = rows[:, : message.width * channels * size].view(kind)
        pixels = pixels.astype(f"u{size}", copy=False)
        pixels = pixels.reshape(message.height, message.width, channels)
        return cv2.cvtColor(pixels, code) if code else pixels[:, :, 0]
