"""An option that would have no effect is an error."""

import re
import shutil

import pytest

from mr_slam_descriptors.share import EUROC_CALIBRATION, STUDENT

from programs import FORMAT_1_MAP, mr_slam, summary


@pytest.mark.parametrize(
    "line",
    [
        "run --map a.db --map b.db",
        "run a --max-tracks 100 --max-tracks=200",
        "descriptor export a.pt --out a --out b",
        "place train a b --out c --augmentation none --augmentation all",
    ],
)
def test_an_option_with_two_values_is_refused(line):
    assert "given twice" in mr_slam(*line.split(), status=2).stderr


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("run --map {saved} --max-tracks 100", "--max-tracks would have no effect"),
        ("run brief --calibration {rig}", "name its robot: brief="),
        ("check brief --calibration {rig}", "name its robot: brief="),
        ("run brief --calibration a --calibration b", "given twice for all robots"),
        ("run brief --calibration brief=brief --calibration a", "every robot is given one"),
        ("descriptor evaluate {model} brief --calibration {rig}", "--calibration .* no effect"),
        ("place query brief a --model m --calibration {rig}", "--calibration .* no effect"),
        ("place evaluate a b --model m --codes --query-crops five", "--query-crops .* no effect"),
        ("place federate a b --out m --clients 2 --sites 3", "cannot use them all"),
    ],
)
def test_an_option_without_effect_is_refused(brief, monkeypatch, line, complaint):
    monkeypatch.chdir(brief.parent)
    paths = {"saved": FORMAT_1_MAP, "rig": EUROC_CALIBRATION, "model": STUDENT}
    done = mr_slam(*(word.format(**paths) for word in line.split()), status=1)
    assert re.search(complaint, done.stderr)


def test_a_shared_file_a_repeat_and_a_calibration_that_one_robot_needs_are_taken(brief, tmp_path):
    config, out = tmp_path / "settings.yaml", tmp_path / "out"
    config.write_text(f"max_tracks: 100\ncalibration: {EUROC_CALIBRATION}\n")
    mr_slam("run", "--map", FORMAT_1_MAP, "--map", FORMAT_1_MAP, "--config", config, "--out", out)
    rig = shutil.copytree(brief, tmp_path / "rig")
    bare = shutil.copytree(brief, tmp_path / "bare", ignore=shutil.ignore_patterns("*.yaml"))
    mr_slam("run", brief, bare, "--calibration", rig, "--out", out, "--overwrite")
    assert summary(out)["robots"].keys() == {"brief", "bare"}
