"""A robot that gives the server nothing to work with, or an optimiser that dies, harms no other."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mr_slam_descriptors.numerics.normal_equations import NormalEquations
from mr_slam_descriptors.protocol.chain import TrackChain
from mr_slam_descriptors.results.error import ate_m
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.tracks import TrackSimulation

from scenes import flight_keyframes, landmarks, send

HALL = landmarks(0)
HEALTHY = {
    "ada": TrackSimulation(HALL, Flight(1), 15, seed=1),
    "bob": TrackSimulation(HALL, Flight(2, start_rad=0.5), 15, seed=2),
}
KEYFRAMES = {name: list(flight.keyframes()) for name, flight in HEALTHY.items()}


@dataclass(frozen=True)
class TurnOnTheSpot:
    seed: int

    def T_world_imu(self, times_s):
        poses = Flight(self.seed).T_world_imu(times_s)
        poses[:, :3, 3] = 3.2, 0, 1.5
        return poses


MOTIONS = {
    "flying": Flight,
    "parked": lambda seed: Flight(seed, landing_s=-10),
    "turning": TurnOnTheSpot,
}


def degenerate_keyframes(motion, count, tracks, has_imu, seed):
    """Keyframes in the healthy robots' hall, with at most `tracks` tracks each."""
    incoming, outgoing = TrackChain(), TrackChain()
    for keyframe in TrackSimulation(HALL, MOTIONS[motion](seed), count, seed).keyframes():
        seen = incoming.unpack(keyframe.T_odom_cam, keyframe.tracks)
        few = type(seen)(*(column[:tracks] for column in vars(seen).values()))
        changes = outgoing.pack(keyframe.T_odom_cam, few)
        imu = keyframe.imu if has_imu else None
        yield replace(keyframe, tracks=changes, imu=imu, external=not has_imu)


def healthy_error_m(server):
    (joint,) = (each for each in read_maps(server) if "ada" in each.trajectories)
    return ate_m([(joint.trajectories[name], each.truth()) for name, each in HEALTHY.items()])


def serve_healthy_robots(server):
    for name, keyframes in KEYFRAMES.items():
        send(server, name, keyframes)
    return server


ROBOTS = st.tuples(
    st.sampled_from(sorted(MOTIONS)),
    st.sampled_from([1, 2, 12]),
    st.sampled_from([0, 1, 3, 200]),
    st.booleans(),
    st.integers(3, 50),
)


@settings(max_examples=20)
@given(st.lists(ROBOTS, min_size=1, max_size=3))
@example([("parked", 12, 0, True, 3)])
@example([("flying", 12, 0, False, 3), ("turning", 1, 200, True, 4)])
def test_degenerate_robots_cost_the_others_nothing(tmp_path_factory, robots):
    folder = tmp_path_factory.mktemp("degenerate")
    with Store(folder / "map.db") as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr("mr_slam_descriptors.server.optimisation.regions._log.warning", pytest.fail)
        server = Server(store)
        for number, robot in enumerate(robots):
            send(server, f"odd{number}", degenerate_keyframes(*robot))
        serve_healthy_robots(server).optimise()
        server.adjust()
        write_results(folder, server)
        assert healthy_error_m(server) < 0.02
    for number, (_, count, *_) in enumerate(robots):
        poses = np.loadtxt(folder / f"odd{number}.tum", ndmin=2)
        assert len(poses) == count
        assert np.isfinite(poses).all()
    with Store(folder / "map.db") as store:
        assert healthy_error_m(Server(store)) < 0.03


def dies(error):
    def solve(*_):
        raise error

    return solve


def finds_it_singular(equations, _, helper=None):
    return np.full_like(equations.gradient, np.nan)


DEATHS = pytest.mark.parametrize(
    "death",
    [dies(np.linalg.LinAlgError), dies(MemoryError), finds_it_singular],
    ids=["LinAlgError", "MemoryError", "singular"],
)


@DEATHS
def test_an_optimiser_that_dies_costs_only_that_optimisation(death, monkeypatch, caplog):
    server = serve_healthy_robots(Server())
    before_m = healthy_error_m(server)
    with monkeypatch.context() as patch:
        patch.setattr(NormalEquations, "solve", death)
        server.adjust()
    assert "optimiser died" in caplog.text
    assert healthy_error_m(server) == before_m
    server.adjust()
    undisturbed = serve_healthy_robots(Server())
    undisturbed.adjust()
    assert healthy_error_m(server) != before_m
    assert healthy_error_m(server) == pytest.approx(healthy_error_m(undisturbed), abs=1e-4)


@DEATHS
def test_robots_are_mapped_and_merged_while_every_optimisation_dies(death, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(NormalEquations, "solve", death)
        server = serve_healthy_robots(Server())
    assert "optimiser died" in caplog.text
    assert healthy_error_m(server) < 0.05
    server.adjust()
    assert healthy_error_m(server) < 0.02


def test_runs_of_one_robot_with_overlapping_stamps_get_a_trajectory_each():
    first, again = KEYFRAMES["ada"], flight_keyframes(HALL, 2, start_rad=0.3, count=15)[0]
    shift_ns = first[3].stamp_ns + 1000 - again[0].stamp_ns
    again = [replace(each, stamp_ns=each.stamp_ns + shift_ns) for each in again]
    send(server := Server(), "ada", first)
    send(server, "ada", again, session=1)
    send(server, "ada", KEYFRAMES["bob"], session=2)
    server.optimise()
    (joint,) = read_maps(server)
    stamps_ns = {name: path.stamps_ns.tolist() for name, path in joint.trajectories.items()}
    assert stamps_ns == {
        "ada": [each.stamp_ns for each in first + KEYFRAMES["bob"]],
        "ada.2": [each.stamp_ns for each in again],
    }
