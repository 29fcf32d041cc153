"""Other tools open what we write."""

import json

import gtsam
import numpy as np
import pytest
from evo.core import metrics, sync
from evo.tools import file_interface
from plyfile import PlyData
from scipy.spatial import KDTree

from mr_slam_descriptors.numerics.geometry import inverse, transform
from mr_slam_descriptors.recordings.stamped import read_trajectory
from mr_slam_descriptors.results.error import ate_m
from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.results.tum import tum_text
from mr_slam_descriptors.server.optimisation.pose_graph import poses_in
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.tracks import TrackSimulation

from programs import mr_slam
from scenes import landmarks, send

HALL = landmarks(0)
FLIGHTS = {name: TrackSimulation(HALL, Flight(n, 0.4 * n), 20, n) for n, name in enumerate("ab", 1)}
TRUTHS = {name: flight.truth() for name, flight in FLIGHTS.items()}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder, server = tmp_path_factory.mktemp("results"), Server()
    for name, flight in FLIGHTS.items():
        send(server, name, flight.keyframes())
        (folder / f"{name}.txt").write_text(tum_text(TRUTHS[name]))
    server.optimise()
    return folder, write_results(folder, server, TRUTHS)


def test_evo_reads_our_trajectories_and_agrees_on_the_error(results):
    truth, estimate = sync.associate_trajectories(
        *(file_interface.read_tum_trajectory_file(results[0] / name) for name in ("b.txt", "b.tum"))
    )
    estimate.align(truth)
    (error := metrics.APE()).process_data((truth, estimate))
    ours = ate_m([(read_trajectory(results[0] / "b.tum"), TRUTHS["b"])])
    assert error.get_statistic(metrics.StatisticsType.rmse) == pytest.approx(ours, abs=1e-6)
    assert results[1].robots["b"].ate_m == round(ours, 4) > 0


def test_evaluate_scores_finished_results_as_the_run_did(results):
    folder, summary = results
    scores = json.loads(mr_slam("evaluate", folder, *folder.glob("*.txt"), "--json").stdout)
    assert scores["joint_ate_m"] == pytest.approx(summary.joint_ate_m, abs=1e-4)
    assert "a: ATE 0.0" in mr_slam("evaluate", folder, folder / "a.txt").stdout
    for truth, complaint in (
        (f"c={folder / 'a.txt'}", "no robot is named c"),
        (f"a={folder / 'b.txt'}", "no pose lies within"),
        (f"a={folder}", "expected a TUM file"),
    ):
        assert complaint in mr_slam("evaluate", folder, truth, status=1).stderr


def test_the_ply_holds_the_landmarks_where_they_are(results):
    vertices = PlyData.read(results[0] / "map.ply")["vertex"]
    T_world_map = TRUTHS["a"].poses[0] @ inverse(read_trajectory(results[0] / "a.tum").poses[0])
    points = transform(T_world_map, np.column_stack([vertices[axis] for axis in "xyz"]))
    assert len(points) > 200
    assert np.median(KDTree(HALL.points).query(points)[0]) < 0.12


def test_gtsam_reads_the_g2o_and_finds_it_solved(results):
    graph, values = gtsam.readG2o(str(results[0] / "map.g2o"), True)
    assert (values.size(), graph.size()) == (40, 38 + sum(p.accepted for p in results[1].pairs))
    paths = [read_trajectory(results[0] / f"{name}.tum").poses for name in "ab"]
    np.testing.assert_allclose(poses_in(values), np.concatenate(paths), atol=1e-5)
    assert 0 < graph.error(values) < 3 * graph.size()
