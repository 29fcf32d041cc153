import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import unit
from mr_slam_descriptors.numerics.rotations import exp_so3, log_so3

AXES = np.vstack([np.eye(3), -np.eye(3), unit(np.random.default_rng(0).normal(size=(200, 3)))])
ANGLES_RAD = [0, 1e-12, 1e-8, 1e-4, 0.1, 1, np.pi / 2, 2.5, np.pi - 1e-4, np.pi - 1e-9]


@pytest.mark.parametrize("angle_rad", [*ANGLES_RAD, np.pi, 4, 50])
def test_the_exponential_agrees_with_scipy(angle_rad):
    expected = Rotation.from_rotvec(angle_rad * AXES).as_matrix()
    np.testing.assert_allclose(exp_so3(angle_rad * AXES), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("angle_rad", [*ANGLES_RAD, 4, 50])
def test_the_logarithm_agrees_with_scipy(angle_rad):
    rotations = Rotation.from_rotvec(angle_rad * AXES)
    found = log_so3(rotations.as_matrix())
    np.testing.assert_allclose(found, rotations.as_rotvec(), rtol=1e-12, atol=1e-15)


def test_half_a_turn_has_either_of_its_two_logarithms():
    found = log_so3(Rotation.from_rotvec(np.pi * AXES).as_matrix())
    signs = np.sign((found * AXES).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(signs * found, np.pi * AXES, atol=1e-12)


@pytest.mark.parametrize("shape", [(), (0,), (2, 5)])
def test_a_stack_keeps_its_shape(shape):
    vectors = np.random.default_rng(0).uniform(-1, 1, (*shape, 3))
    assert exp_so3(vectors).shape == (*shape, 3, 3)
    np.testing.assert_allclose(log_so3(exp_so3(vectors)), vectors, atol=1e-14)
