import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

from programs import MR_SLAM, mr_slam, summary, trajectory_files


def test_the_demo_builds_one_accurate_map(tmp_path):
    printed = mr_slam("demo", "--out", tmp_path, "--seed", 3).stdout
    assert summary(tmp_path)["maps"] == [["alpha", "bravo", "charlie"]]
    assert summary(tmp_path)["joint_ate_m"][0] < 0.04
    assert all(word in printed for word in ("Keyframes", "Loops", "Up B/s", "ATE m", "charlie"))
    shutil.rmtree(tmp_path / "simulation_3")


def test_a_run_is_repeatable_and_the_same_without_ground_truth(fleet, tmp_path):
    blind = shutil.copytree(fleet, tmp_path / "blind", ignore=shutil.ignore_patterns("state_*"))
    for source, out in ((fleet, tmp_path / "a"), (blind, tmp_path / "b")):
        recordings = source / "ada", f"second={source / 'bob'}", source / "cyd" / "mav0"
        printed = mr_slam("run", *recordings, "--out", out).stdout
        assert summary(out)["maps"] == [["ada", "second"], ["cyd"]]
        assert ("ATE" in printed) == (source == fleet)
    first, second = ({p.name: p.read_text() for p in (tmp_path / o).glob("*.tum")} for o in "ab")
    assert len(first) == 9
    assert first == second


def test_earlier_results_are_kept_unless_the_user_says_otherwise(brief, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    for name in ("brief.2.tum", "brief.truth.tum"):
        (out / name).write_text("mine")
    assert "--overwrite" in mr_slam("run", brief, "--out", out, status=1).stderr
    mr_slam("run", tmp_path / "absent", "--out", out, "--overwrite", status=1)
    (out / "alpha.tum").write_text("mine")
    mr_slam("demo", "--out", out, "--overwrite", "--model", "absent.onnx", status=1)
    assert (out / "brief.2.tum").read_text() == (out / "alpha.tum").read_text() == "mine"
    mr_slam("run", brief, "--out", out, "--overwrite")
    assert not (out / "brief.2.tum").exists()
    assert (out / "brief.truth.tum").read_text() == "mine"


@pytest.mark.parametrize(
    ("victim", "damage"),
    [
        (".", shutil.rmtree),
        ("mav0/cam0/sensor.yaml", lambda path: path.unlink()),
        ("mav0/imu0/data.csv", lambda path: path.unlink()),
        (
            "mav0/cam1/sensor.yaml",
            lambda path: path.write_text(path.read_text().replace("480", "640")),
        ),
    ],
)
def test_bad_input_ends_in_one_line_that_names_the_file(brief, tmp_path, victim, damage):
    path = brief / victim
    damage(path)
    (line,) = mr_slam("run", brief, "--out", tmp_path / "out", status=1).stderr.splitlines()
    assert line.startswith("error: ")
    assert str(path) in line


def test_settings_come_from_a_file_and_options_win(fleet, tmp_path):
    config = tmp_path / "settings.yaml"
    config.write_text("keyframe_period_s: 1\nmax_tracks: 5\n")
    run = ["run", fleet / "bob", "--out", tmp_path, "--config", config]
    assert "max_tracks is 5, but must be 50 to 1000" in mr_slam(*run, status=1).stderr
    mr_slam(*run, "--max-tracks", 100)
    assert summary(tmp_path)["robots"]["bob"]["keyframes"] == 9
    config.write_text("max_track: 100\n")
    assert "'max_track' is not a setting" in mr_slam(*run, status=1).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_leaves_the_results_so_far(fleet, tmp_path, number):
    recordings = [f"r{copy}={fleet / 'ada'}" for copy in range(6)]
    odometry = tmp_path / "r0.odometry.tum"
    with subprocess.Popen([*MR_SLAM, "run", *recordings, "--out", tmp_path], stderr=-1) as run:
        while run.poll() is None and not (odometry.exists() and odometry.stat().st_size > 2000):
            time.sleep(0.005)
        run.send_signal(number)
        assert (run.stderr.read(), run.wait()) == (b"", 130)
    robot = summary(tmp_path)["robots"]["r0"]
    assert 20 < robot["frames"] < 160
    assert len(np.loadtxt(tmp_path / "r0.tum")) == robot["keyframes"] >= 3


def test_a_run_that_maps_nothing_fails_and_says_what_to_check(fleet, tmp_path):
    table = shutil.copytree(fleet / "bob", tmp_path / "bob") / "mav0/imu0/data.csv"
    rows = [line.split(",") for line in table.read_text().splitlines()[1:]]
    table.write_text("\n".join(",".join([row[0], *row[4:], *row[1:4]]) for row in rows))
    done = mr_slam("run", tmp_path / "bob", "--out", tmp_path, status=1)
    assert "mr-slam check" in done.stdout
    assert done.stderr.splitlines() == [
        "mr_slam.bob: the odometry cannot be trusted: the images contradict the IMU",
        "error: no robot made a keyframe: bob",
    ]


def test_damaged_images_are_counted_reported_and_survived(fleet, tmp_path):
    images = sorted(shutil.copytree(fleet / "bob", tmp_path / "bob").glob("mav0/cam0/data/*"))
    for path in images[40], images[90]:
        path.write_bytes(path.read_bytes()[:3000])
    done = mr_slam("run", tmp_path / "bob", "--out", tmp_path)
    robot = summary(tmp_path)["robots"]["bob"]
    assert (robot["frames"], robot["faults"]["damaged_messages"]) == (158, 2)
    assert robot["ate_m"] < 0.04
    assert str(images[40]) in done.stderr
    assert "bob had damaged messages: 2" in done.stdout


def test_a_later_run_adds_robots_to_a_saved_map(fleet, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    mr_slam("run", fleet / "ada", "--out", first)
    saved = (first / "map.db").read_bytes()
    mr_slam("run", "--map", first / "map.db", "--out", tmp_path / "again")
    assert trajectory_files(tmp_path / "again") == trajectory_files(first)
    mr_slam("run", fleet / "bob", "--map", first / "map.db", "--out", second)
    assert summary(second)["maps"] == [["ada", "bob"]]
    assert (first / "map.db").read_bytes() == saved
    mr_slam("run", f"ada={fleet / 'bob'}", "--map", first / "map.db", "--out", first, "--overwrite")
    assert (summary(first)["maps"], summary(first)["robots"]["ada"]["frames"]) == ([["ada"]], 320)
    refused = mr_slam("run", "--map", first / "ada.tum", "--out", second, "--overwrite", status=1)
    assert "not a database" in refused.stderr
    assert (second / "map.db").exists()
