"""The main job on real EuRoC data, scored by an independent script."""

import numpy as np
import pytest

from programs import (
    CLIPS,
    assert_clips_make_one_good_map,
    mr_slam,
    odometry_errors_m,
    score,
    summary,
)


def test_three_real_robots_build_one_map(clips, blind_clips, tmp_path):
    mr_slam("run", *(blind_clips / name for name in CLIPS), "--out", tmp_path)
    assert_clips_make_one_good_map(tmp_path, clips)
    assert np.mean(odometry_errors_m(tmp_path, [clips / name for name in CLIPS])) <= 0.095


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
    expected_m = score(tmp_path, recordings)["joint_ate_m"]
    assert totals["joint_ate_m"][0] == pytest.approx(expected_m, abs=2e-4)
