import numpy as np
import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.intrinsics import read_camera
from mr_slam_descriptors.recordings.ros_camera import camera_info_section, in_kalibr_keys
from mr_slam_descriptors.ros.topics.conversions import camera_info_message
from mr_slam_descriptors.simulation.sensing import simulated_rig

from rigs import wide_camera


def through_camera_info(camera):
    section = camera_info_section(camera_info_message(camera), "camera_info")
    return read_camera(in_kalibr_keys(section, rectified=False), camera.T_imu_cam)


def test_camera_info_carries_a_pinhole_camera():
    camera, p_cam = simulated_rig(1).cameras[0], np.array([[0.4, -0.3, 1.0]])
    np.testing.assert_allclose(through_camera_info(camera).pixels(p_cam), camera.pixels(p_cam))


def test_camera_info_does_not_pass_a_wide_angle_camera_off_as_a_pinhole():
    with pytest.raises(InputError, match=r"intrinsics \[0.0, 0.0, 0.0, 0.0\]"):
        through_camera_info(wide_camera("ds"))
