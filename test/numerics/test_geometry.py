import numpy as np

from mr_slam_descriptors.numerics.geometry import (
    about_z,
    from_row,
    inverse,
    level_alignment,
    pose,
    to_row,
)

from scenes import random_pose


def test_a_row_is_position_then_quaternion_with_w_last():
    T = pose(about_z(np.pi / 2), np.array([1.0, 2.0, 3.0]))
    np.testing.assert_allclose(to_row(T), [1, 2, 3, 0, 0, 0.5**0.5, 0.5**0.5])
    np.testing.assert_allclose(from_row(to_row(T)) @ inverse(T), np.eye(4), atol=1e-12)


def test_level_alignment_recovers_yaw_and_translation():
    T_a_b, T_b_body = (
        pose(about_z(2.5), np.array([4.0, -1.0, 2.0])),
        random_pose(np.random.default_rng(0)),
    )
    np.testing.assert_allclose(level_alignment(T_a_b @ T_b_body, T_b_body), T_a_b, atol=1e-12)
