"""Each of the usual mistakes, planted in a real clip."""

import shutil

import numpy as np
import pytest
import yaml

from mr_slam_descriptors.checks.inspection import inspect
from mr_slam_descriptors.numerics.geometry import from_vector
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.recordings.truth import read_truths
from mr_slam_descriptors.settings import Settings

from links import write_drifting_odometry
from programs import CLIPS, mr_slam


def excerpt(clip, root, frames):
    for sensor in ("cam0", "imu0"):
        shutil.copytree(clip / "mav0" / sensor, root / sensor, ignore=lambda *_: ["data"])
    (root / "cam0/data").symlink_to(clip / "mav0/cam0/data")
    edit_rows("cam0", lambda rows: rows[:frames])(root)
    return root


def edit_rows(sensor, change):
    def plant(root):
        heading, *rows = (table := root / sensor / "data.csv").read_text().splitlines()
        rows = change([row.split(",") for row in rows])
        table.write_text("\n".join([heading, *(",".join(map(str, row)) for row in rows)]))

    return plant


def scale_imu(factors):
    return edit_rows("imu0", lambda rows: [[r[0], *np.array(r[1:], float) * factors] for r in rows])


def edit_camera(change):
    def plant(root):
        text = (file := root / "cam0/sensor.yaml").read_text().replace("%YAML:1.0", "")
        file.write_text(yaml.safe_dump((sensor := yaml.safe_load(text)) | change(sensor)))

    return plant


def edit_extrinsics(change):
    def extrinsics(sensor):
        T = change(np.reshape(sensor["T_BS"]["data"], (4, 4)))
        return {"T_BS": {"data": T.ravel().tolist()}}

    return edit_camera(extrinsics)


def late_imu(by_ns):
    return edit_rows("imu0", lambda rows: [[int(r[0]) + by_ns, *r[1:]] for r in rows])


def findings(root, **settings):
    found = inspect(open_recording(root, Settings(**settings)), lambda _: None)
    return [f"{each.fact}: {each.fix}" for each in found]


MISTAKES = {
    "extrinsics of cam0 are inverted": edit_extrinsics(np.linalg.inv),
    "extrinsics of cam0 are rotated": edit_extrinsics(
        lambda T: T @ from_vector(np.eye(6)[0] * 1.57)
    ),
    "rotated, by at least": edit_extrinsics(lambda T: T @ from_vector(np.repeat([0.12, 0], 3))),
    "set timeshift_cam_imu of cam0 to 0.060": late_imu(60_000_000),
    "set timeshift_cam_imu of cam0 to -0.500": late_imu(-500_000_000),
    "at any time offset": late_imu(-5 * 10**9),
    "accelerometer is in g": scale_imu(np.repeat([1, 1 / 9.81], 3)),
    "gyroscope is in degrees": scale_imu(np.repeat([180 / np.pi, 1], 3)),
    "left-handed": scale_imu([1, -1, 1] * 2),
    "images have 1 gap(s), the longest of 0.55 s": edit_rows("cam0", lambda r: r[:90] + r[100:]),
    "samples have 1 gap(s)": edit_rows("imu0", lambda rows: rows[:900] + rows[930:]),
    "1 repeated or backward": edit_rows("imu0", lambda rows: [*rows[:9], *rows[8:]]),
    "1 damaged": edit_rows("cam0", lambda rows: [*rows[:9], [rows[9][0], "gone"], *rows[10:]]),
}


@pytest.mark.parametrize("words", MISTAKES)
@pytest.mark.parametrize(
    ("clip", "frames"),
    [("MH_03", 160), *(pytest.param(c, 999, marks=pytest.mark.acceptance) for c in CLIPS)],
)
def test_a_planted_mistake_is_named_and_nothing_else_is(clips, tmp_path, clip, frames, words):
    MISTAKES[words](excerpt(clips / clip, tmp_path, frames))
    (finding,) = findings(tmp_path)
    assert words in finding


@pytest.mark.parametrize("clip", [*CLIPS, "MH_01_stereo"])
def test_the_clean_clips_pass(clips, clip):
    assert "no problem(s) found" in mr_slam("check", clips / clip).stdout


def test_a_wrong_size_fails_with_its_fix(clips, tmp_path):
    edit_camera(lambda _: {"resolution": [640, 480]})(excerpt(clips / "MH_03", tmp_path, 9))
    printed = mr_slam("check", tmp_path, status=1).stderr
    assert "the image is 752x480" in printed
    assert "is for 640x480; record at that size" in printed


def test_the_advised_time_shift_cures_the_offset(clips, tmp_path):
    late_imu(60_000_000)(excerpt(clips / "MH_03", tmp_path, 160))
    assert "Problem: There is a time offset" in mr_slam("check", tmp_path, status=1).stdout
    edit_camera(lambda _: {"timeshift_cam_imu": 0.06})(tmp_path)
    assert findings(tmp_path) == []


def test_a_robots_own_odometry_is_checked_against_the_images_too(clips, tmp_path):
    truth = read_truths({"": clips / "MH_03"})[""]
    odometry = str(write_drifting_odometry(truth, tmp_path / "own.txt", seed=0))
    assert findings(excerpt(clips / "MH_03", tmp_path, 160), odometry=odometry) == []
    edit_extrinsics(np.linalg.inv)(tmp_path)
    assert ["inverted" in each for each in findings(tmp_path, odometry=odometry)] == [True]


def test_a_recording_without_turns_says_what_was_not_checked(brief):
    assert "Not checked: The camera turns too little" in mr_slam("check", brief).stdout
