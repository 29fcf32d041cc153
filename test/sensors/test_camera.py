from dataclasses import replace

import cv2
import numpy as np
import pytest

from mr_slam_descriptors.numerics.geometry import unit
from mr_slam_descriptors.simulation.sensing import simulated_rig


@pytest.mark.parametrize(("equidistant", "terms"), [(False, 4), (False, 8), (True, 4)])
def test_projection_agrees_with_opencv_and_inverts(equidistant, terms):
    distortion = np.array([-0.1, 0.03, 0.002, -0.001, 0.01, 0.05, -0.02, 0.004])[:terms]
    camera = replace(simulated_rig(1).cameras[0], distortion=distortion, equidistant=equidistant)
    points = np.random.default_rng(0).uniform([-2, -2, 2.5], [2, 2, 6], (200, 3))
    fx, fy, cx, cy = camera.intrinsics
    K, zero = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.zeros(3)
    project = cv2.fisheye.projectPoints if equidistant else cv2.projectPoints
    expected = project(points[:, None], zero, zero, K, distortion)[0].reshape(-1, 2)
    np.testing.assert_allclose(camera.pixels(points), expected, atol=1e-6)
    np.testing.assert_allclose(camera.bearings(expected), unit(points), atol=1e-6)


def test_a_point_behind_the_camera_has_no_pixel():
    assert np.isnan(simulated_rig(1).cameras[0].pixels(np.array([[0.1, 0.1, -1.0]]))).all()
