"""Converts between image messages and arrays, with cv_bridge."""

from typing import Any

import numpy as np
from cv_bridge import CvBridge
from sensor_msgs.msg import Image

from mr_slam_descriptors.recordings import image_messages
from mr_slam_descriptors.ros.topics.conversions import fill_header

_BRIDGE = CvBridge()


def grey_image(message: Any, topic: str) -> np.ndarray:
    """Convert an Image or a CompressedImage to a grey (H, W) array of 8 or 16 bits."""
    return image_messages.to_grey(message, topic, _BRIDGE.imgmsg_to_cv2)


def image_message(stamp_ns: int, image: np.ndarray, frame_id: str) -> Image:
    """Convert a grey (H, W) array of 8 bits to a mono8 message."""
    message = _BRIDGE.cv2_to_imgmsg(image, "mono8")
    fill_header(message.header, stamp_ns, frame_id)
    return message
