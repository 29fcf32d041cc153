import re

import numpy as np
import pytest
from PIL import Image

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.recordings.names import name_recordings
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.recordings.stamped import read_tum
from mr_slam_descriptors.recordings.truth import read_truths
from mr_slam_descriptors.sensors.measurements import Frame, Playtime
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.share import EUROC_CALIBRATION

from bags import write_kalibr


def contents(path, **settings):
    return [
        (item.stamp_ns, [image.tobytes() for image in item.images])
        if isinstance(item, Frame)
        else item
        for item in open_recording(path, Settings(**settings)).read()
    ]


def image_counts(path, **settings):
    return [len(item[1]) for item in contents(path, **settings) if len(item) == 2]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\n\n") + ",,\n",
        lambda text: text.replace(",", ", "),
        lambda text: text.lstrip("#"),
        lambda text: "\n".join(reversed(text.splitlines())),
    ],
)
def test_tables_as_people_save_them_read_the_same(brief, resave):
    clean = contents(brief)
    for table in brief.glob("mav0/*/data.csv"):
        table.write_bytes(resave(table.read_text()).encode())
    assert contents(brief / "mav0") == clean


@pytest.mark.parametrize(
    "row", ["5;0;0;0;0;0;0", "5,0,0", "5.5,0,0,0,0,0,0", "5,0,0,0,0,0,x", ",0,0,0,0,0,0"]
)
def test_a_bad_row_is_named_by_file_and_line(brief, row):
    table = brief / "mav0/imu0/data.csv"
    header, rest = table.read_text().split("\n", 1)
    table.write_text(f"{header}\n{row}\n{rest}")
    with pytest.raises(InputError, match=re.escape(f"{table}, line 2")):
        contents(brief)


def test_stereo_images_pair_by_stamp(brief):
    table = brief / "mav0/cam1/data.csv"
    lines = table.read_text().splitlines(keepends=True)
    table.write_text("".join(lines[:3] + lines[4:]))
    assert image_counts(brief) == [2, 2, 1, 2, 2, 2, 2, 2, 2, 2]
    assert image_counts(brief, mono=True) == [1] * 10


def test_colour_and_16_bit_images_read_as_grey(brief):
    clean = contents(brief)
    colour, deep, *_ = sorted(brief.glob("mav0/cam0/data/*"))
    Image.open(colour).convert("RGB").save(colour)
    Image.fromarray(np.asarray(Image.open(deep)).astype(np.uint16) * 257).save(deep)
    assert contents(brief) == clean


def test_robots_get_legal_and_unique_names(tmp_path):
    (tmp_path / "V1.02.bag").touch()
    paths = [
        "a/MH_01/mav0",
        "b/MH_01/",
        "2024-05 run__2",
        tmp_path / "V1.02.bag",
        "x/rover",
        "rover=c",
        "?",
    ]
    names = ["MH_01", "MH_01_2", "robot_2024_05_run_2", "V1_02", "rover_2", "rover", "robot"]
    assert list(name_recordings([str(path) for path in paths])) == names
    for arguments in (["a=x", "a=y"], ["9lives=x"]):
        with pytest.raises(InputError, match="name"):
            name_recordings(arguments)


def test_cameras_that_never_pair_are_refused_unless_one_is_asked_for(brief):
    table = brief / "mav0/cam1/data.csv"
    table.write_text(re.sub(r"(?m)^\d+", lambda n: str(int(n[0]) + 20_000_000), table.read_text()))
    with pytest.raises(InputError, match=r"cam1/data\.csv: shares no stamp"):
        contents(brief)
    assert image_counts(brief, mono=True) == [1] * 10


def test_a_stray_stamp_adds_nothing_to_the_playing_time(brief):
    def length_ns():
        playtime = Playtime()
        for measurement in open_recording(brief, Settings()).read():
            playtime.advance(measurement.stamp_ns)
        return playtime.elapsed_ns

    clean_ns = length_ns()
    with (brief / "mav0/imu0/data.csv").open("a") as table:
        table.write("0,0,0,0,0,0,9.81\n")
    assert length_ns() == clean_ns > 500_000_000


def test_ground_truth_may_have_dropouts(brief):
    with (brief / "mav0/state_groundtruth_estimate0/data.csv").open("a") as table:
        table.write("5" + ",nan" * 7)
    assert len(read_truths({"": brief})[""].poses) == 10


def test_damaged_and_missing_images_are_counted_and_the_rest_is_read(brief):
    firsts, seconds = (sorted(brief.glob(f"mav0/{name}/data/*")) for name in ("cam0", "cam1"))
    firsts[0].write_bytes(firsts[0].read_bytes()[:3000])
    seconds[3].unlink()
    read = open_recording(brief, Settings()).read(faults := Faults())
    assert [len(each.images) for each in read if isinstance(each, Frame)] == [2, 2, 1, *[2] * 6]
    assert faults.counts == {Fault.DAMAGED_MESSAGES: 2}
    assert str(firsts[0]) in faults.warnings[Fault.DAMAGED_MESSAGES]
    for path in firsts:
        path.write_text("")
    with pytest.raises(InputError, match=r"no image of the first camera .* unreadable image"):
        contents(brief)


@pytest.mark.parametrize(
    "text",
    [
        "1403636624.063555584 1 2 0.001 0 0 0 1",
        "\ufeff# timestamp tx ty tz\r\n\r\n1.403636624063555584e+09\t1  2 1e-3 0 0 0 1 \r\n",
        "timestamp,x,y,z,qx,qy,qz,qw\n1403636624.063555584,1,2,.001,0,0,0,1\n",
    ],
)
def test_tum_files_as_people_save_them_read_the_same(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert read_tum(tmp_path / "a.txt") == [(1403636624063555584, (1, 2, 0.001, 0, 0, 0, 1))]


def test_only_a_calibration_given_by_name_replaces_a_folders_own(brief):
    assert contents(brief, calibration=str(EUROC_CALIBRATION)) == contents(brief)
    for given, is_used in [("", False), (EUROC_CALIBRATION, False), (brief / "mav0", True)]:
        recording = open_recording(brief, Settings(calibration=str(given)))
        assert recording.uses_given_calibration is is_used
    with pytest.raises(InputError, match="is for 752x480"):
        open_recording(brief, Settings(calibration=f"a={EUROC_CALIBRATION}").by_robot("a")["a"])


def test_odometry_on_another_clock_is_refused_at_once(brief, tmp_path):
    (tmp_path / "own.txt").write_text("0 0 0 0 0 0 0 1\n9 0 0 0 0 0 0 1")
    with pytest.raises(InputError, match=r"own\.txt: its stamps do not overlap"):
        contents(brief, odometry=str(tmp_path / "own.txt"))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text + "1999999999000000000,0.01,-0.0",
        lambda text: text + "1999999999000000000,0.01,\n",
        lambda text: text + "1999999999000000000,0,0,0,0,0,-",
        lambda text: text + "\0" * 99,
        lambda text: "Timestamp" + text[text.index(",") :],
        lambda text: "Flight 3\n\ntime" + text[text.index(",") :],
    ],
)
def test_a_cut_off_last_row_and_any_header_are_left_out(brief, resave):
    clean = contents(brief)
    table = brief / "mav0/imu0/data.csv"
    table.write_text(resave(table.read_text()))
    assert contents(brief) == clean


def test_columns_are_read_by_the_names_in_their_header(brief):
    clean, table = contents(brief), brief / "mav0/imu0/data.csv"
    rows = [line.split(",") for line in table.read_text().splitlines()[1:]]
    lines = [",".join([row[0], *row[4:], *row[1:4]]) for row in rows]
    table.write_text("\n".join(["timestamp,ax,ay,az,gx,gy,gz", *lines]))
    assert contents(brief) == clean
    (brief / "a.tum").write_text("# timestamp tx ty tz qw qx qy qz\n5 1 2 3 1 0 0 0\n")
    assert read_tum(brief / "a.tum") == [(5 * 10**9, (1, 2, 3, 0, 0, 0, 1))]


@pytest.mark.parametrize("pose", ["", ",,,,,,,", ",0,0,0,0,0,0,0", ",1,2,3,,,,"])
def test_a_blank_pose_in_the_ground_truth_is_left_out(brief, pose):
    table = brief / "mav0/state_groundtruth_estimate0/data.csv"
    lines = table.read_text().splitlines()
    lines[4] = lines[4].partition(",")[0] + pose
    table.write_text("\n".join(lines))
    assert len(read_truths({"": brief})[""].poses) == 9


def test_a_tum_vi_sequence_brings_its_calibration_and_ground_truth(brief):
    clean = contents(brief)
    write_kalibr(brief, brief / "dso")
    (brief / "dso/cam0.yaml").rename(brief / "dso/camchain.yaml")
    (brief / "mav0/state_groundtruth_estimate0").rename(brief / "mav0/mocap0")
    for file in brief.glob("mav0/*/sensor.yaml"):
        file.unlink()
    assert len(read_truths({"": brief})[""].poses) == 10
    assert contents(brief) == clean
    assert open_recording(brief, Settings(calibration=str(brief / "dso"))).uses_given_calibration


def test_each_level_of_eurocs_download_says_what_to_do_next(brief, tmp_path):
    sequence = tmp_path / "machine_hall/MH_01_easy"
    sequence.mkdir(parents=True)
    for file in ("MH_01_easy.zip", "MH_01_easy.bag", "../../machine_hall.zip"):
        (sequence / file).touch()
    with pytest.raises(InputError, match="another zip for each sequence"):
        open_recording(tmp_path / "machine_hall.zip")
    for folder in (sequence, sequence.parent):
        with pytest.raises(InputError, match=re.escape(f"{sequence}/MH_01_easy.zip -d {sequence}")):
            open_recording(folder)
    (brief / "mav0").rename(sequence / "mav0")
    with pytest.raises(InputError, match=re.escape(f"give each one, such as {sequence}")):
        open_recording(sequence.parent)
