"""Joint maps of whole replica flights, and worlds that must stay apart."""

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
from mr_slam_descriptors.settings import Settings

from programs import CLIPS, mr_slam, score, summary
from runs import Run

pytestmark = pytest.mark.acceptance

FLIGHTS = ["MH_01", "MH_03", "MH_04"]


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


def test_forty_robots_end_with_one_map():
    _, maps, error_m, *_, memory_gb, _ = row = fleet.row(robots=40, seconds=300)
    print(row)
    assert maps == 1
    assert float(error_m) < 0.3
    assert float(memory_gb) < 4
