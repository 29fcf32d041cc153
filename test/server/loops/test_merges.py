"""Places that only look alike merge no maps, or not for long."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial import KDTree

from mr_slam_descriptors.results.diagnosis import diagnose
from mr_slam_descriptors.results.error import ate_m
from mr_slam_descriptors.server.map import upkeep
from mr_slam_descriptors.simulation.motion import Patrol
from mr_slam_descriptors.simulation.tracks import Scenery, TrackSimulation

from scenes import (
    assert_consistent,
    flight_keyframes,
    joint_error_m,
    landmarks,
    map_ids,
    send,
    serve,
    trajectories,
)

PATROL, KEYFRAMES = Patrol(1, 6, 100), 130


def test_one_poster_in_two_halls_merges_nothing():
    y, z = np.random.default_rng(5).uniform([3.0, 0.5], [5.5, 3.0], (80, 2)).T
    poster = replace(landmarks(2, 80), points=np.column_stack([9.5 - 0.9 * y, y, z]))
    halls = [Scenery.joined([landmarks(seed), poster]) for seed in (3, 4)]
    ada, bob, again = (flight_keyframes(halls[h], n, -1)[0] for h, n in ((0, 1), (1, 2), (1, 4)))
    server = serve(ada=ada, bob=bob)
    send(server, "bob", again, session=1)
    assert diagnose(server)[1].verified >= 5  # geometry alone is fooled
    assert map_ids(server) == [0, 1, 1]


def rack(seed, corners_per_m2):
    """Return the sides of a rack of 1.5 by 2 by 2.5 m, which the flights pass within a metre."""
    rng = np.random.default_rng(seed)
    outline = np.array([0, 1.5, 1.5 + 2j, 2j, 0]) + (3.6 + 1.6j)
    count = round(corners_per_m2 * 7 * 2.5)
    xy = np.interp(rng.uniform(0, 7, count), [0, 1.5, 3.5, 5, 7], outline)
    return Scenery.at(np.column_stack([xy.real, xy.imag, rng.uniform(0, 2.5, count)]), rng)


@pytest.mark.parametrize("corners_per_m2", [40, 100])
@pytest.mark.parametrize("seed", [10, 20, 30])
def test_one_rack_in_two_buildings_merges_nothing(seed, corners_per_m2):
    buildings = [Scenery.joined([landmarks(seed + n), rack(seed, corners_per_m2)]) for n in (1, 2)]
    ada, bob = (flight_keyframes(b, seed + n, -1.2, 25)[0] for n, b in enumerate(buildings))
    between = diagnose(server := serve(ada=ada, bob=bob))[1]
    assert between.verified >= 3  # geometry alone is fooled
    assert (map_ids(server), between.accepted, between.withdrawn) == ([0, 1], 0, 0)


@cache
def patrols(alike_keyframes=1, reach_m=11):
    """Return one route's keyframes in two warehouses that are the same where it starts."""
    one, other = Scenery.warehouse(6, seed=0), Scenery.warehouse(6, seed=1)
    start = KDTree(PATROL.T_world_imu(0.4 * np.arange(alike_keyframes))[:, :3, 3])
    alike = [start.query(each.points)[0] < reach_m for each in (one, other)]
    other = Scenery.joined([one.subset(alike[0]), other.subset(~alike[1])])
    flights = (
        TrackSimulation(one, PATROL, KEYFRAMES, 1),
        TrackSimulation(other, PATROL, KEYFRAMES, 2),
    )
    return [list(each.keyframes()) for each in flights]


@cache
def mapped_alone(robot):
    (server := serve(alone=patrols()[robot])).adjust()
    return trajectories(server)["alone"]


@pytest.mark.parametrize("meanwhile", ["nothing", "an adjustment", "redundant keyframes"])
def test_a_false_merge_that_is_contradicted_is_undone_without_trace(meanwhile, monkeypatch, caplog):
    ada, bob = patrols()
    server = serve(ada=ada)
    if meanwhile == "redundant keyframes":
        monkeypatch.setattr(upkeep, "ALWAYS_KEPT_KEYFRAMES", 0)
    send(server, "bob", bob[:12])
    assert map_ids(server) == [0, 0]
    if meanwhile == "an adjustment":
        server.adjust()
    if meanwhile == "redundant keyframes":
        assert len(server.mapper.atlas.keyframes) < KEYFRAMES + 12
    send(server, "bob", bob[12:], first=12)
    assert map_ids(server) == [0, 1]
    assert caplog.text.count("has been undone") == 1
    assert diagnose(server)[1].withdrawn > diagnose(server)[1].accepted == 0
    assert_consistent(server.mapper.atlas)
    server.adjust()
    paths = trajectories(server)
    differences_m = [ate_m([(paths[name], mapped_alone(n))]) for n, name in enumerate(paths)]
    assert [len(each.poses) for each in paths.values()] == [KEYFRAMES, KEYFRAMES]
    assert max(differences_m) < 0.01


def test_a_long_identical_stretch_does_not_outweigh_what_follows():
    """The robots see the same for about 12 m, and then nothing alike for 40 m."""
    ada, bob = patrols(alike_keyframes=15, reach_m=12)
    server = serve(ada=ada, bob=bob[:25])
    assert map_ids(server) == [0, 0]
    send(server, "bob", bob[25:], first=25)
    assert map_ids(server) == [0, 1]


@pytest.mark.parametrize("parting", [False, True], ids=["the same route", "routes that part"])
def test_a_true_merge_is_not_undone(parting, caplog):
    """The two robots' odometry drifts in opposite directions."""
    warehouse, route = Scenery.warehouse(6, seed=0), Patrol(63, 6, 100) if parting else PATROL
    bob = TrackSimulation(warehouse, route, KEYFRAMES, 2, drift_rad=-1e-3)
    server = serve(ada=patrols()[0], bob=bob.keyframes())
    assert (map_ids(server), caplog.messages) == ([0, 0], [])
    truth = PATROL.T_world_imu(0.4 * np.arange(KEYFRAMES))
    assert joint_error_m(server, ada=truth, bob=bob.truth().poses) < 0.03
