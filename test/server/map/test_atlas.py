"""The atlas's tables stay consistent when landmarks are fused and split."""

import numpy as np
import pytest

from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.merges import undo_merge
from mr_slam_descriptors.server.map.tables import NONE
from mr_slam_descriptors.server.server import Server

from scenes import assert_consistent, flight_keyframes, landmarks, random_pose, send


@pytest.fixture(scope="module")
def merged():
    server, hall = Server(), landmarks(0)
    for seed, robot in enumerate(["ada", "bob", "cyd"]):
        send(server, robot, flight_keyframes(hall, seed + 1, 0.2 * seed, count=12)[0])
    return server.mapper.atlas


@pytest.fixture
def atlas(merged):
    return Atlas({name: rows.copy() for name, rows in merged.arrays().items()})


def test_a_merged_map_is_consistent(atlas):
    assert atlas.sessions["map"].tolist() == [0, 0, 0]
    assert (atlas.landmarks["fused_into"] != NONE).sum() > 100
    assert_consistent(atlas)


def test_fusing_any_pairs_keeps_the_atlas_consistent_and_loses_no_observation(atlas):
    rng, before = np.random.default_rng(0), atlas.observations["landmark"].astype(np.int64)
    for _ in range(5):  # the pairs repeat landmarks, and include those that are fused already
        atlas.fuse(*rng.choice(before, (2, 300)))
        assert_consistent(atlas)
    np.testing.assert_array_equal(atlas.observations["landmark"], atlas.current(before))
    assert len(np.unique(atlas.observations["landmark"])) < len(np.unique(before)) - 100


def test_two_landmarks_that_one_keyframe_sees_are_not_fused(atlas):
    seen = atlas.observations_of(5)["landmark"].astype(np.int64)
    atlas.fuse(seen[:-1], seen[1:])
    np.testing.assert_array_equal(atlas.observations_of(5)["landmark"], seen)


def test_landmarks_follow_their_keyframes(atlas):
    keyframes, T_new_old = atlas.keyframes_in(0), random_pose(np.random.default_rng(0))
    seen = atlas.landmarks_of(keyframes)
    expected = atlas.positions(seen) @ T_new_old[:3, :3].T + T_new_old[:3, 3]
    atlas.move(keyframes, T_new_old)
    np.testing.assert_allclose(atlas.positions(seen), expected, atol=1e-9)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_undoing_merges_leaves_no_tie_between_the_maps(atlas, order):
    for maps, merge in enumerate(order, start=2):
        undo_merge(atlas, merge, lambda edit: None)
        assert len(set(atlas.sessions["map"])) == maps
        assert_consistent(atlas)
    # The maps that have left are back in the frames of their own odometry.
    firsts = atlas.keyframes.rows[atlas.keyframes["number"] == 0][1:]
    np.testing.assert_allclose(firsts["T_map_imu"], firsts["T_odom_imu"], atol=0.02)
