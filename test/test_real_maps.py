"""Joint maps of replica flights, warehouses and real sites, and worlds that must stay apart."""

import shutil
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from benchmarks import fleet
from mr_slam_descriptors.protocol.codec import encode
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.recordings.truth import read_truths
from mr_slam_descriptors.results.diagnosis import diagnose
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store
from mr_slam_descriptors.settings import Settings

from programs import CLIPS, mr_slam, score, shared_tool, summary
from runs import Run

pytestmark = pytest.mark.acceptance

FLIGHTS = ["MH_01", "MH_03", "MH_04"]
ROVERS = ["ada", "bob", "cy"]


@pytest.mark.parametrize("seed", [0, 57])
@pytest.mark.parametrize(("options", "most_m"), [(["--mono"], 0.035), ([], 0.024)])
def test_three_whole_flights_make_one_accurate_map(replicas, tmp_path, seed, options, most_m):
    recordings = replicas(FLIGHTS, seed)
    mr_slam("run", *recordings, "--out", tmp_path, *options)
    scores = score(tmp_path, recordings)
    print(scores)
    assert summary(tmp_path)["maps"] == [FLIGHTS]
    assert scores["joint_ate_m"] <= most_m
    assert min(robot["coverage"] for robot in scores["robots"].values()) >= 0.95


def messages(folder):
    recording, truth = open_recording(folder, Settings(mono=True)), read_truths({"": folder})[""]
    return Run(recording.calibration.rig, recording.read(), truth).messages


def test_recordings_of_different_worlds_never_merge(clips, replicas):
    worlds = [[clips / name for name in CLIPS], replicas(["V1_02"], 0)]
    worlds += [replicas(FLIGHTS, seed) for seed in (0, 57)]
    robots = [(world, messages(each)) for world, folders in enumerate(worlds) for each in folders]
    stages = []
    for (world, ada), (other_world, bob) in combinations(robots, 2):
        if world != other_world:
            server = Server()
            for name, sent in (("ada", ada), ("bob", bob)):
                for message in sent:
                    server.receive(
                        name, encode(replace(message, robot=name)), message.sequence * 10**9
                    )
            server.optimise()
            pair = next(each for each in diagnose(server) if each.robots == ("ada", "bob"))
            assert pair.accepted == 0
            stages.append((pair.candidates, pair.matched, pair.verified))
    print(f"{len(stages)} pairs; candidates, matched and verified: {np.sum(stages, axis=0)}")
    assert len(stages) >= 20


@pytest.fixture(scope="module")
def warehouses(tmp_path_factory):
    """Gives the folders of three ground robots in the warehouse of a seed, each rendered once."""
    root = tmp_path_factory.mktemp("warehouses")

    def render(seed):
        if not (root / str(seed)).exists():
            shared_tool("render_warehouse.py", root / str(seed), *ROVERS, "--seed", str(seed))
        return [root / str(seed) / name for name in ROVERS]

    yield render
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    shared_tool("unpack_posed.py", folder)
    yield folder
    shutil.rmtree(folder)


def own_odometry(recordings, file):
    return "--odometry", ",".join(f"{each.name}={each / file}" for each in recordings)


def error_of_one_map_m(results, recordings, suffix=".tum", least_coverage=0.9):
    scores = score(results, recordings, suffix)
    print(suffix, scores)
    assert summary(results)["maps"] == [[each.name for each in recordings]]
    assert min(robot["coverage"] for robot in scores["robots"].values()) >= least_coverage
    return scores["joint_ate_m"]


@pytest.mark.parametrize("seed", [3, 4])
def test_a_warehouse_is_mapped_accurately_live_and_in_the_end(warehouses, tmp_path, seed):
    recordings = warehouses(seed)
    mr_slam("run", *recordings, "--mono", "--out", tmp_path)
    assert error_of_one_map_m(tmp_path, recordings) <= 0.05
    # A robot's live poses begin only when it joins the map.
    assert error_of_one_map_m(tmp_path, recordings, ".live.tum", least_coverage=0.25) <= 0.20


@pytest.mark.parametrize("seed", [3, 4])
def test_a_warehouse_is_mapped_accurately_on_wheel_odometry(warehouses, tmp_path, seed):
    recordings = warehouses(seed)
    mr_slam("run", *recordings, "--mono", *own_odometry(recordings, "wheel.tum"), "--out", tmp_path)
    assert error_of_one_map_m(tmp_path, recordings) <= 0.08


def test_two_warehouses_with_the_same_racks_and_products_never_merge(warehouses, tmp_path):
    buildings = [[f"{name}{seed}" for name in ROVERS] for seed in (3, 4)]
    for seed in (3, 4):
        for folder in warehouses(seed):
            (tmp_path / f"{folder.name}{seed}").mkdir()
            (tmp_path / f"{folder.name}{seed}" / "mav0").symlink_to(folder / "mav0")
    done = mr_slam("run", *sorted(tmp_path.iterdir()), "--mono", "--out", tmp_path / "out")
    assert summary(tmp_path / "out")["maps"] == buildings
    assert "undone" not in done.stderr


@pytest.mark.parametrize(
    ("site", "most_m"), [("kitchen", 0.06), ("hololens", 0.12), ("street", 0.78)]
)
def test_a_real_site_without_an_imu_makes_one_map(sites, tmp_path, site, most_m):
    recordings = sorted((sites / site).iterdir())
    mr_slam("run", *recordings, *own_odometry(recordings, "odometry.tum"), "--out", tmp_path)
    assert error_of_one_map_m(tmp_path, recordings) <= most_m
    if site == "street":
        with Store(tmp_path / "map.db") as store:
            assert np.median(Server(store).mapper.atlas.loops["inliers"]) >= 30


@pytest.mark.parametrize(("kind", "sessions"), [("darkness", 1), ("clock_step", 2)])
def test_two_clips_that_are_interrupted_end_in_one_map(clips, tmp_path, kind, sessions):
    names = ["MH_03", "MH_05"]
    for name in names:
        shared_tool("mishaps.py", kind, clips / name, tmp_path / name)
    mr_slam("run", *(tmp_path / name for name in names), "--out", tmp_path / "out")
    totals = summary(tmp_path / "out")
    assert [robot["sessions"] for robot in totals["robots"].values()] == [sessions] * 2
    assert len(totals["maps"]) == 1


def test_a_vibrating_imu_does_not_shrink_the_map(clips, tmp_path):
    shared_tool("mishaps.py", "vibration", clips / "MH_03", shaken := tmp_path / "MH_03")
    mr_slam("run", shaken, "--out", tmp_path / "out")
    assert error_of_one_map_m(tmp_path / "out", [shaken], least_coverage=0.85) <= 0.3


def test_a_hundred_robots_end_with_one_map():
    print(result := fleet.measure(robots=100, seconds=120, seed=7))
    assert result.maps == 1
    assert result.joint_ate_m < 0.15
    assert result.memory_gb < 1.5
