"""The main job on real EuRoC data, scored by an independent script."""

import shutil

import cv2
import numpy as np
import pytest
import yaml

from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.recordings.truth import read_truths
from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store

from bags import write_bag
from links import BadLink, write_drifting_odometry
from programs import (
    CLIPS,
    assert_clips_make_one_good_map,
    assert_summary_agrees_with_the_scorer,
    mr_slam,
    odometry_errors_m,
    score,
    shared,
    shared_tool,
    summary,
    trajectory_files,
)
from runs import deliver


def test_three_real_robots_build_one_map(clips, clip_results):
    assert_clips_make_one_good_map(clip_results, clips)
    assert np.mean(odometry_errors_m(clip_results, [clips / name for name in CLIPS])) <= 0.095


def test_parked_blind_and_miscalibrated_robots_cost_the_others_nothing(clips, brief, tmp_path):
    shared_tool("mishaps.py", "parked", clips / "MH_01_stereo", tmp_path / "parked")
    blind, millimetres = (shutil.copytree(brief, tmp_path / name) for name in ("blind", "mm"))
    for image in blind.glob("mav0/cam?/data/*"):
        cv2.imwrite(str(image), 0 * cv2.imread(str(image), cv2.IMREAD_GRAYSCALE))
    calibration = yaml.safe_load((millimetres / "mav0/cam0/sensor.yaml").read_text())
    calibration["intrinsics"][:2] = 2.8, 2.8
    (millimetres / "mav0/cam0/sensor.yaml").write_text(yaml.safe_dump(calibration))
    odometry = write_drifting_odometry(read_truths({"b": brief})["b"], tmp_path / "own.tum", 0)
    recordings = [*(clips / name for name in CLIPS), tmp_path / "parked", blind, millimetres]
    own = f"blind={odometry},mm={odometry}"
    done = mr_slam("run", *recordings, "--mono", "--odometry", own, "--out", tmp_path / "out")
    assert "died" not in done.stderr
    assert summary(tmp_path / "out")["maps"] == [list(CLIPS), ["blind"], ["mm"], ["parked"]]
    assert summary(tmp_path / "out")["joint_ate_m"][0] < 0.045
    mr_slam("run", "--map", tmp_path / "out/map.db", "--out", tmp_path / "again")
    assert trajectory_files(tmp_path / "again") == trajectory_files(tmp_path / "out")


@pytest.mark.parametrize(
    "kinds",
    [
        ("ros1", "sqlite3", "mcap"),
        pytest.param(("sqlite3", "mcap", "ros1"), marks=pytest.mark.acceptance),
        pytest.param(("mcap", "ros1", "sqlite3"), marks=pytest.mark.acceptance),
    ],
)
def test_bags_with_kalibr_files_give_the_same_trajectories(clips, clip_results, tmp_path, kinds):
    bags = [
        write_bag(clips / name, tmp_path / (name + ".bag" * (kind == "ros1")), kind)
        for name, kind in zip(CLIPS, kinds, strict=True)
    ]
    mr_slam("run", *bags, "--calibration", shared("data/calibration/euroc_mav"), "--out", tmp_path)
    for file in (
        name + suffix for name in CLIPS for suffix in (".tum", ".odometry.tum", ".live.tum")
    ):
        np.testing.assert_allclose(
            np.loadtxt(tmp_path / file), np.loadtxt(clip_results / file), rtol=0, atol=2e-6
        )
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.acceptance) for seed in range(1, 10))]
)
def test_a_bad_link_and_an_outage_cost_no_keyframe_and_little_accuracy(
    clips, clip_results, tmp_path, seed
):
    with Store(clip_results / "map.db") as store:
        messages = [decode(data) for _, data in store.messages()]
    links = (BadLink([seed, way], outage_s=(5, 25)) for way in range(2))
    deliver(server := Server(), messages, *links)
    server.optimise()
    server.adjust()
    totals, recordings = write_results(tmp_path, server), [clips / name for name in CLIPS]
    for name, robot in summary(clip_results)["robots"].items():
        assert totals.robots[name].keyframes == robot["keyframes"]
    lossy_m, clean_m = (score(out, recordings)["joint_ate_m"] for out in (tmp_path, clip_results))
    print(lossy_m, clean_m)
    assert lossy_m <= 1.1 * clean_m


@pytest.mark.parametrize("seed", [0, pytest.param(11, marks=pytest.mark.acceptance)])
def test_the_clips_merge_on_drifting_odometry_without_an_imu(clips, tmp_path, seed):
    recordings, options = [clips / name for name in CLIPS], ["--out", tmp_path]
    for number, (name, truth) in enumerate(read_truths({r.name: r for r in recordings}).items()):
        file = write_drifting_odometry(truth, tmp_path / f"{name}.txt", seed + number)
        options += ["--odometry", f"{name}={file}"]
        (tmp_path / name).mkdir()
        (tmp_path / name / "cam0").symlink_to(clips / name / "mav0/cam0")
    mr_slam("run", *(tmp_path / name for name in CLIPS), *options)
    given, mapped = (score(tmp_path, recordings, suffix) for suffix in (".odometry.tum", ".tum"))
    print(given, mapped)
    assert summary(tmp_path)["maps"] == [list(CLIPS)]
    assert mapped["joint_ate_m"] < np.mean([each["ate_m"] for each in given["robots"].values()])


@pytest.mark.parametrize("options", [[], ["--mono"]])
def test_odometry_follows_a_real_robot_and_holds_still_with_it(
    clips, blind_clips, tmp_path, options
):
    mr_slam("run", blind_clips / "MH_01_stereo", "--out", tmp_path, *options)
    scores = score(tmp_path, [clips / "MH_01_stereo"], ".odometry.tum")["robots"]["MH_01_stereo"]
    assert scores["ate_m"] <= 0.03
    assert scores["coverage"] >= 0.8
    last_ten_seconds = np.loadtxt(tmp_path / "MH_01_stereo.odometry.tum")[-200:, 1:4]
    assert np.ptp(last_ten_seconds, axis=0).max() < 0.015


def test_our_error_agrees_with_the_scorer_and_another_world_stays_apart(clips, fleet, tmp_path):
    recordings = [clips / "MH_03", clips / "MH_05"]
    mr_slam("run", *recordings, fleet / "bob", "--out", tmp_path)
    totals = summary(tmp_path)
    assert totals["maps"] == [["MH_03", "MH_05"], ["bob"]]
    assert_summary_agrees_with_the_scorer(tmp_path, recordings)


@pytest.mark.acceptance
def test_the_clips_merge_as_well_when_they_start_late(clips, tmp_path):
    for name in CLIPS:
        source, late = clips / name / "mav0", tmp_path / name
        shutil.copytree(source, late, ignore=shutil.ignore_patterns("data"))
        (late / "cam0/data").symlink_to(source / "cam0/data")
        heading, *rows = (source / "cam0/data.csv").read_text().splitlines(keepends=True)
        (late / "cam0/data.csv").write_text("".join([heading, *rows[66:]]))
    mr_slam("run", *(tmp_path / name for name in CLIPS), "--out", tmp_path)
    print(totals := summary(tmp_path)["joint_ate_m"])
    assert len(totals) == 1
    assert totals[0] <= 0.06
