"""Each of the usual mistakes, planted in a real clip."""

import re
import shutil

import numpy as np
import pytest
import yaml

from mr_slam_descriptors.checks.inspection import inspect
from mr_slam_descriptors.checks.trial_run import TrialRun
from mr_slam_descriptors.numerics.geometry import from_vector
from mr_slam_descriptors.recordings.calibration import read_calibration
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.recordings.truth import read_truths
from mr_slam_descriptors.settings import Settings

from links import write_drifting_odometry
from programs import CLIPS, mr_slam, shared_tool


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
    recording = open_recording(root, Settings(**settings))
    found = inspect(recording, TrialRun(recording.calibration.rig), lambda _: None)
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


@pytest.mark.parametrize(
    "clip",
    [
        "MH_05",
        *(pytest.param(c, marks=pytest.mark.acceptance) for c in (*CLIPS[:2], "MH_01_stereo")),
    ],
)
def test_the_clean_clips_pass(clips, clip):
    assert findings(clips / clip) == []


def mishap(kind, clip, folder):
    shared_tool("mishaps.py", kind, clip, folder)
    return folder


SENSOR_FAULTS = {
    "accelerometer_bias": r"accelerometer is off by 0\.4",
    "clock_drift": r"drifts .* \+(2[89]|3[0-2]) ms",
    "focal_error": r"focal length is off by \+[12]\.",
    "image_jitter": r"jitter by (3\.[7-9]|4\.[0-2]) ms",
    "imu_bursts": "in batches, every 20 ms",
    "mount_error": r"rotated by (2\.[7-9]|3\.[0-3]) degrees",
    "noise_inflated": "states up to",
    "saturation": "saturates at 4 g",
    "vibration": "vibrates",
    "darkness": r"For [12]\.. s .* too few corners",
    "own_body": "of the corners stay put",
    "rolling_shutter": r"readout time is \+(28|29|30|31) ms",
}


@pytest.mark.parametrize(
    "kind",
    [pytest.param(k, marks=[pytest.mark.acceptance] * (k != "clock_drift")) for k in SENSOR_FAULTS],
)
def test_a_fault_of_real_hardware_is_named_with_its_size(clips, tmp_path, kind):
    (finding,) = findings(mishap(kind, clips / "MH_03", tmp_path / "faulty"))
    assert re.search(SENSOR_FAULTS[kind], finding)


def test_the_refined_calibration_leaves_nothing_to_find(clips, tmp_path):
    faulty = excerpt(clips / "MH_03", tmp_path / "short/mav0", 300).parent
    truth = "mav0/state_groundtruth_estimate0"
    (faulty / truth).symlink_to(clips / "MH_03" / truth)
    for kind in ("imu_scale", "accelerometer_bias_large", "mount_error", "focal_error"):
        faulty = mishap(kind, faulty, tmp_path / kind)
    edit_camera(lambda _: {"rostopic": "/left"})(faulty / "mav0")
    printed = mr_slam("check", faulty, "--write", tmp_path / "rig", status=1).stdout
    assert printed.count("Problem") >= 2
    refined = read_calibration(tmp_path / "rig")
    assert refined.topics[0] == "/left"
    assert refined.rig.cameras[0].intrinsics[0] == pytest.approx(458.7, rel=0.01)
    mr_slam("check", f"ada={faulty}", "--calibration", f"ada={tmp_path / 'rig'}")
    assert (
        "holds camchain.yaml"
        in mr_slam("check", faulty, "--write", tmp_path / "rig", status=1).stderr
    )


@pytest.mark.acceptance
def test_a_parked_robot_blames_nothing_but_its_bias(clips, tmp_path):
    not_checked, bias = findings(mishap("parked_with_bias", clips / "MH_01_stereo", tmp_path / "p"))
    assert "turns too little" in not_checked
    assert "accelerometer is off by 0.6" in bias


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
