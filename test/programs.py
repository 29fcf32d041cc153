"""Runs the product's command line, and the scripts that come with the real test data."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
FORMAT_1_MAP = ROOT / "test/server/store/map_version_1.db"  # the first release wrote it
CLIPS = ("MH_01", "MH_03", "MH_05")
MR_SLAM = [sys.executable, "-m", "mr_slam_descriptors"]


def mr_slam(*arguments, status=0):
    done = subprocess.run([*MR_SLAM, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def shared(path):
    if not (SHARED / path).exists():
        pytest.skip(f"needs the real test data: there is no ../shared/{path}")
    return SHARED / path


def shared_tool(name, *arguments):
    command = [sys.executable, "-B", shared(f"tools/{name}"), *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def score(results, recordings, suffix=".tum"):
    return json.loads(shared_tool("score.py", results, *recordings, "--suffix", suffix))


def summary(results):
    return json.loads((results / "summary.json").read_text())


def assert_clips_make_one_good_map(results, clips):
    scores, totals = score(results, [clips / name for name in CLIPS]), summary(results)
    print(json.dumps(scores), json.dumps(totals), sep="\n")
    assert totals["maps"] == [list(CLIPS)]
    assert scores["joint_ate_m"] <= 0.04
    print(json.dumps(live := score(results, [clips / name for name in CLIPS], ".live.tum")))
    assert live["joint_ate_m"] <= 0.08
    for name, frames in zip(CLIPS, (700, 551, 585), strict=True):
        robot = totals["robots"][name]
        assert scores["robots"][name]["coverage"] >= 0.95
        assert live["robots"][name]["coverage"] >= 0.7  # it starts when the robot joins the map
        assert scores["robots"][name]["rotation_deg"] <= 2.0
        assert scores["robots"][name]["poses"] == robot["keyframes"] >= 2 * robot["duration_s"]
        assert robot["uplink_bytes"] / robot["keyframes"] <= 1500
        resent = robot["uplink_bytes_by_content"]["resends"]
        assert robot["uplink_bytes"] / robot["duration_s"] <= 4000
        assert (robot["uplink_bytes"] - resent) / robot["duration_s"] <= 2000
        assert robot["downlink_bytes"] / robot["duration_s"] <= 300
        assert sum(robot["uplink_bytes_by_content"].values()) == robot["uplink_bytes"]
        assert robot["lost_messages"] == 0
        assert robot["frames"] >= 0.99 * frames


def assert_summary_agrees_with_the_scorer(results, recordings):
    """Check the final and the live errors of the first map, which holds all the recordings."""
    totals = summary(results)
    for suffix, key in ((".tum", "ate_m"), (".live.tum", "live_ate_m")):
        scores = score(results, recordings, suffix)
        assert totals[f"joint_{key}"][0] == pytest.approx(scores["joint_ate_m"], abs=2e-4)
        for name, robot in scores["robots"].items():
            assert totals["robots"][name][key] == pytest.approx(robot["ate_m"], abs=2e-4)


def trajectory_files(results):
    """Return the bytes of each optimised trajectory, by its name."""
    names = [name for each in summary(results)["maps"] for name in each]
    return {name: (results / f"{name}.tum").read_bytes() for name in names}


def odometry_errors_m(results, recordings):
    """Return each robot's odometry ATE, after checking for one session and no skipped frame."""
    scores = score(results, recordings, ".odometry.tum")["robots"]
    print(json.dumps(scores))
    for name, robot in scores.items():
        assert robot["coverage"] >= 0.95
        assert summary(results)["robots"][name]["sessions"] == 1
        assert np.diff(np.loadtxt(results / f"{name}.odometry.tum")[:, 0]).max() < 0.06
    return [robot["ate_m"] for robot in scores.values()]
