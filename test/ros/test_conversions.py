from array import array

import numpy as np
import pytest
from sensor_msgs.msg import Image

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.geometry import about_z, pose
from mr_slam_descriptors.ros.conversions import grey_image, odometry_message

GREY = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5


def padded_message(pixels, encoding):
    rows = np.pad(pixels.view(np.uint8).reshape(6, -1), ((0, 0), (0, 4)))
    data = array("B", rows.tobytes())
    return Image(height=6, width=8, step=rows.shape[1], encoding=encoding, data=data)


@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [("mono8", GREY), ("bgr8", np.dstack([GREY] * 3)), ("mono16", GREY.astype("<u2") * 257)],
)
def test_images_with_padded_rows_become_the_same_grey(encoding, pixels):
    if encoding != "mono8":
        pytest.importorskip("cv_bridge", exc_type=ImportError)
    np.testing.assert_array_equal(grey_image(padded_message(pixels, encoding), "/cam"), GREY)


@pytest.mark.parametrize("encoding", ["mono8", "bgr8", "h264"])
def test_an_unreadable_image_names_its_topic(encoding):
    with pytest.raises(InputError, match=r"^/cam: "):
        grey_image(Image(height=6, width=8, step=8, encoding=encoding, data=[0] * 7), "/cam")


def test_odometry_gives_its_velocity_in_the_child_frame():
    T_odom_imu = pose(about_z(np.pi / 2), np.zeros(3))
    linear = odometry_message(0, T_odom_imu, np.array([0, 2.0, 0]), "ada").twist.twist.linear
    np.testing.assert_allclose([linear.x, linear.y, linear.z], [2, 0, 0], atol=1e-12)
