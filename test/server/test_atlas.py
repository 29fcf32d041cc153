import numpy as np

from mr_slam_descriptors.geometry import about_z, inverse, pose
from mr_slam_descriptors.server.atlas import Snapshot, build_atlas
from mr_slam_descriptors.server.index import Key
from mr_slam_descriptors.server.loops import Loop
from mr_slam_descriptors.simulation.motion import Flight

TRUTH = [Flight(seed).T_world_imu(0.4 * np.arange(40)) for seed in (1, 2)]
ODOMETRY = [TRUTH[0], pose(about_z(2.0), np.array([5.0, -3.0, 1.0])) @ TRUTH[1]]
ELSEWHERE = pose(about_z(0.6), np.array([2.0, 1.0, 0.0]))


def loops(places, T_false_world=None):
    shift = np.eye(4) if T_false_world is None else T_false_world
    relative = inverse(TRUTH[0]) @ shift @ TRUTH[1]
    covariance, centre = 1e-5 * np.eye(6), np.zeros(3)
    return [Loop(Key(0, i), Key(1, i), relative[i], covariance, centre, True) for i in places]


def test_a_merge_needs_several_loops_that_agree():
    assert not build_atlas(Snapshot(ODOMETRY, loops([3, 4]))).map_ids
    assert not build_atlas(Snapshot(ODOMETRY, loops([3, 4]) + loops([5], ELSEWHERE))).map_ids
    assert build_atlas(Snapshot(ODOMETRY, loops([3, 4, 5]))).map_ids == {0: 0, 1: 0}


def test_a_consistent_run_of_false_loops_is_cast_out_even_when_it_came_first():
    atlas = build_atlas(Snapshot(ODOMETRY, loops(range(5), ELSEWHERE) + loops(range(8, 40))))
    assert [loop.a.place for loop in atlas.loops] == list(range(8, 40))
    relative = inverse(atlas.T_map_imu[0]) @ atlas.T_map_imu[1]
    np.testing.assert_allclose(relative, inverse(TRUTH[0]) @ TRUTH[1], atol=1e-3)
