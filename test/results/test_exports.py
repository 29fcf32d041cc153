"""Other tools open what we write."""

import json

import numpy as np
import pytest
from evo.core import metrics, sync
from evo.tools import file_interface
from plyfile import PlyData
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from mr_slam_descriptors.numerics.geometry import from_row, from_vector, inverse, to_row, transform
from mr_slam_descriptors.recordings.stamped import read_trajectory
from mr_slam_descriptors.results.error import ate_m
from mr_slam_descriptors.results.exports import g2o
from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.results.tum import tum_text
from mr_slam_descriptors.server.optimisation.pose_factors import Edges
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.tracks import TrackSimulation

from programs import mr_slam
from scenes import landmarks, random_pose, send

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


def read_g2o(text):
    """Return the poses, and the edges' ends, measurements and information matrices."""
    rows = {"VERTEX_SE3:QUAT": [], "EDGE_SE3:QUAT": []}
    for tag, *numbers in map(str.split, text.splitlines()):
        rows[tag].append(numbers)
    vertices, edges = (np.array(each, float) for each in rows.values())
    assert (vertices.shape[1], edges.shape[1]) == (8, 30)
    assert vertices[:, 0].tolist() == list(range(len(vertices)))
    information, (r, c) = np.zeros((len(edges), 6, 6)), np.triu_indices(6)
    information[:, r, c] = information[:, c, r] = edges[:, 9:]
    return from_row(vertices[:, 1:]), edges[:, :2].astype(int), from_row(edges[:, 2:9]), information


def chi2_in_g2o(poses, ends, T_a_b, information):
    """The error of g2o's edge is the translation, and then the vector part of the quaternion."""
    errors = to_row(inverse(T_a_b) @ inverse(poses[ends[:, 0]]) @ poses[ends[:, 1]])
    errors[:, 3:] *= np.sign(errors[:, 6:])
    return np.einsum("ni,nij,nj->n", errors[:, :6], information, errors[:, :6])


def test_the_g2o_holds_the_trajectories_as_one_solved_graph(results):
    poses, ends, _, information = graph = read_g2o((results[0] / "map.g2o").read_text())
    loops = sum(pair.accepted for pair in results[1].pairs)
    assert loops > 5
    assert (len(poses), len(ends)) == (40, 38 + loops)
    paths = [read_trajectory(results[0] / f"{name}.tum").poses for name in "ab"]
    np.testing.assert_allclose(poses, np.concatenate(paths), atol=1e-5)
    links = coo_array((np.ones(len(ends)), ends.T), (40, 40))
    assert connected_components(links, directed=False)[0] == 1
    assert np.linalg.eigvalsh(information).min() > 0
    assert chi2_in_g2o(*graph).max() < 0.01


def test_an_error_costs_as_much_in_g2o_as_its_covariance_says():
    rng = np.random.default_rng(0)
    T_map_a, T_a_b, root = random_pose(rng), random_pose(rng), rng.normal(0, 0.01, (6, 6))
    error, covariance = rng.normal(0, 0.01, 6), root @ root.T
    poses = np.array([T_map_a, T_map_a @ T_a_b @ from_vector(error)])
    text = g2o(poses, Edges(np.array([0]), np.array([1]), T_a_b[None], covariance[None])).decode()
    expected = error @ np.linalg.solve(covariance, error)
    assert chi2_in_g2o(*read_g2o(text)) == pytest.approx([expected], rel=1e-3)
