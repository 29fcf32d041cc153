from array import array

import numpy as np
import pytest
from sensor_msgs.msg import Image

from mr_slam_descriptors.recordings.messages import grey_image

NOISE = np.random.default_rng(0).integers(256, size=(6, 8, 4), dtype=np.uint8)
CHANNELS = {"rgb8": 3, "bgra8": 4, "yuv422": 2}
CHANNELS |= {f"bayer_{pattern}8": 1 for pattern in ("rggb", "bggr", "gbrg", "grbg")}


@pytest.mark.parametrize("encoding", CHANNELS)
def test_images_become_the_same_grey_as_by_cv_bridge(encoding):
    bridge = pytest.importorskip("cv_bridge", exc_type=ImportError).CvBridge()
    data = array("B", NOISE[..., : CHANNELS[encoding]].tobytes())
    message = Image(height=6, width=8, step=len(data) // 6, encoding=encoding, data=data)
    expected = bridge.imgmsg_to_cv2(message, "mono8")
    np.testing.assert_allclose(grey_image(message, "/cam"), expected, atol=1)
