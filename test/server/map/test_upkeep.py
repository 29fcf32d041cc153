"""The map grows with the area and not with time, and follows a site that changes."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from mr_slam_descriptors.numerics.geometry import inverse, transform
from mr_slam_descriptors.results.error import errors_over_time
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.server.map import upkeep
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.simulation import tracks
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.tracks import TrackSimulation

from scenes import flight_keyframes, joint_error_m, landmarks, send, serve, trajectories

HALL, LAP = landmarks(0), 60


def sizes_of(server):
    atlas = server.mapper.atlas
    return np.array(
        [len(atlas.keyframes), len(atlas.landmarks), atlas.observations["indexed"].sum()]
    )


def test_laps_of_one_hall_stop_growing_the_map_and_every_keyframe_keeps_its_pose(monkeypatch):
    monkeypatch.setattr(upkeep, "ALWAYS_KEPT_KEYFRAMES", LAP)
    flight, server, sizes = TrackSimulation(HALL, Flight(1), 10 * LAP, seed=1), Server(), []
    keyframes = list(flight.keyframes())
    for first in range(0, len(keyframes), LAP):
        send(server, "ada", keyframes[first : first + LAP], first=first)
        sizes.append(sizes_of(server))
    assert (sizes[9] - sizes[4] < 0.1 * sizes[0]).all()
    server.adjust()
    (errors,) = errors_over_time([(trajectories(server)["ada"], flight.truth())])
    assert len(errors) == len(keyframes)
    assert errors[:, 1].max() < 0.02


@pytest.mark.parametrize("in_a_map", [False, True], ids=["alone", "in another robot's map"])
def test_a_parked_robot_does_not_grow_the_map(in_a_map, monkeypatch):
    """Odometry holds its pose at rest. That of the simulator would go on drifting."""
    monkeypatch.setattr(tracks, "_STEP_ERRORS", np.repeat([1e-4, 3e-4], 3))
    flight = TrackSimulation(HALL, Flight(1, landing_s=4), 120, seed=1)
    keyframes = list(flight.keyframes())
    server = serve(bob=flight_keyframes(HALL, 2)[0]) if in_a_map else Server()
    send(server, "ada", keyframes[:20])
    before = sizes_of(server)
    send(server, "ada", keyframes[20:], first=20)
    np.testing.assert_array_equal(sizes_of(server), before)
    assert joint_error_m(server, ada=flight.truth().poses) < 0.02


def test_landmarks_that_are_gone_fade_and_the_others_stay(monkeypatch):
    monkeypatch.setattr(upkeep, "ALWAYS_KEPT_KEYFRAMES", LAP)
    keyframes, truth = flight_keyframes(HALL, 1, count=LAP)
    server, gone = serve(ada=keyframes), np.arange(len(HALL)) % 3 == 0

    def shown():
        """Tell which of the hall's points the map has a landmark for."""
        (only,) = read_maps(server)
        T_world_map = truth[0] @ inverse(only.trajectories["ada"].poses[0])
        distances_m, nearest = KDTree(HALL.points).query(transform(T_world_map, only.landmarks))
        return np.isin(np.arange(len(HALL)), nearest[distances_m < 0.1])

    before = shown()
    send(server, "bob", flight_keyframes(HALL.subset(~gone), 2, count=7 * LAP)[0])
    after = shown()
    assert after[gone].sum() < 0.25 * before[gone].sum()
    assert after[before & ~gone].mean() > 0.9
