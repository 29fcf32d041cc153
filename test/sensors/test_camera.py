from dataclasses import replace

import cv2
import numpy as np
import pytest

from mr_slam_descriptors.numerics.geometry import unit
from mr_slam_descriptors.sensors.projection import Projection
from mr_slam_descriptors.simulation.sensing import simulated_rig

from rigs import WIDE_LENSES, wide_camera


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


@pytest.mark.parametrize("model", WIDE_LENSES)
def test_a_wide_angle_camera_inverts_up_to_85_degrees_and_sees_nothing_past_them(model):
    camera = wide_camera(model)
    rays = unit(np.random.default_rng(0).normal(size=(2000, 3)))
    seen = rays[:, 2] > np.cos(np.radians(85))
    pixels = camera.pixels(2 * rays)
    assert np.isnan(pixels[~seen]).all()
    np.testing.assert_allclose(camera.bearings(pixels[seen]), rays[seen], atol=1e-6)
    assert np.isnan(camera.bearings(np.array([[0.0, 0.0], [np.nan, np.nan]]))).all()


@pytest.mark.parametrize("model", WIDE_LENSES)
def test_pixel_rad_is_the_angle_of_the_central_pixel(model):
    camera = wide_camera(model)
    centre, beside = camera.bearings(camera.intrinsics[2:] + np.array([[0, 0], [1, 0]]))
    assert camera.pixel_rad == pytest.approx(np.arccos(centre @ beside), rel=1e-3)


def test_an_omni_camera_sees_nothing_past_the_turning_point_of_its_distortion():
    # The radius is tan(angle / 2), and r - r^3 turns at 60 degrees.
    distortion = np.array([-1.0, 0, 0, 0])
    camera = replace(wide_camera("omni"), projection=Projection("omni", 1), distortion=distortion)
    angles = np.radians([59, 61])
    pixels = camera.pixels(np.column_stack([np.sin(angles), [0, 0], np.cos(angles)]))
    assert np.isfinite(pixels[:, 0]).tolist() == [True, False]
    outside = pixels[:1] + np.outer(np.arange(1, 200), [1, 0])
    assert np.isnan(camera.bearings(outside)).all()
