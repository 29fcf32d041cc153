import numpy as np
import pytest

from benchmarks.false_loops import GRAPHS, as_loops, difference_m, read_graph, spoil
from mr_slam_descriptors.numerics.geometry import about_z, inverse, pose
from mr_slam_descriptors.server.loops.constraints import Loops
from mr_slam_descriptors.server.optimisation import reduced_graph as skeleton
from mr_slam_descriptors.server.optimisation.atlas import Snapshot, build_atlas
from mr_slam_descriptors.server.optimisation.odometry_paths import OdometryPath, OdometryPaths
from mr_slam_descriptors.simulation.motion import Flight

from programs import shared

TRUTH = [Flight(seed).T_world_imu(0.4 * np.arange(60)) for seed in (1, 2, 3)]
FRAMES = [pose(about_z(turn), turn * np.array([2.0, -1.0, 0.5])) for turn in (0.0, 2.0, -1.0)]
ROUTES = [
    OdometryPath(F @ T, np.tile([0.001, 0.01], (59, 1))) for F, T in zip(FRAMES, TRUTH, strict=True)
]
ELSEWHERE = pose(about_z(0.6), np.array([2.0, 1.0, 0.0]))


def loops(places, T_false_world=None, a=0, b=1):
    shift, places = np.eye(4) if T_false_world is None else T_false_world, np.array(places)
    keys = (np.column_stack([np.full_like(places, session), places]) for session in (a, b))
    return as_loops(*keys, (inverse(TRUTH[a]) @ shift @ TRUTH[b])[places], 1e-4 * np.eye(6))


def atlas_of(*parts):
    return build_atlas(Snapshot(ROUTES, Loops.joined(parts)))


def assert_true(atlas):
    for session, poses in atlas.T_map_imu.items():
        np.testing.assert_allclose(poses, TRUTH[session], atol=2e-3)


def test_a_merge_needs_several_loops_that_agree():
    assert not atlas_of(loops([3, 4])).map_ids
    assert not atlas_of(loops([3, 4]), loops([5], ELSEWHERE)).map_ids
    assert atlas_of(loops([3, 4, 5])).map_ids == {0: 0, 1: 0}


def test_a_merge_on_a_false_run_is_undone_when_better_loops_come():
    false = loops(range(5), ELSEWHERE)
    assert atlas_of(false).accepted.tolist() == list(range(5))
    atlas = atlas_of(false, loops(range(8, 40)))
    assert (atlas.withdrawn.tolist(), len(atlas.accepted)) == (list(range(5)), 32)
    assert_true(atlas)


def test_a_false_run_that_only_a_third_robot_exposes_is_cast_out():
    true = loops(range(40), a=0, b=2), loops(range(40), a=1, b=2)
    atlas = atlas_of(loops(range(5), ELSEWHERE), *true)
    assert (atlas.withdrawn.tolist(), len(atlas.T_map_imu)) == (list(range(5)), 3)
    assert_true(atlas)


def test_a_long_flight_makes_no_larger_graph_and_still_places_every_keyframe(monkeypatch):
    monkeypatch.setattr(skeleton, "MAX_NODES", 20)
    monkeypatch.setattr(skeleton, "MAX_LOOP_EDGES", 8)
    everywhere, bones = loops(range(60)), skeleton.ReducedGraph(OdometryPaths(ROUTES), [0, 1])
    assert (len(bones.nodes), len(bones.thinned(bones.loop_edges(everywhere)))) == (22, 8)
    atlas = atlas_of(everywhere)
    assert len(atlas.accepted) == 60
    assert_true(atlas)


@pytest.mark.parametrize("seed", [10, 11])
def test_the_parking_garage_withstands_as_many_false_loops_as_true(seed):
    name = "parking-garage.g2o"
    clean = read_graph(shared(f"data/graphs/{name}"), GRAPHS[name])
    reference, spoilt = build_atlas(clean), spoil(clean, seed)
    assert len(spoilt.loops) == 2 * len(clean.loops)
    assert len(reference.accepted) > 0.99 * len(clean.loops)
    assert difference_m(reference, build_atlas(spoilt)) < 0.1
