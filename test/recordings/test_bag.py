import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from rosbags import rosbag2

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.share import EUROC_CALIBRATION

from bags import BagWriter, strip_type_definitions, write_bag, write_kalibr
from programs import mr_slam, shared


def contents(path, faults=None, **settings):
    items = list(open_recording(path, Settings(**settings)).read(faults))
    frames = [(i.stamp_ns, np.array(i.images).tobytes()) for i in items if isinstance(i, Frame)]
    return frames, [item for item in items if not isinstance(item, Frame)]


BAGS = {
    "ros1": lambda source, to: write_bag(source, to / "a.bag"),
    "sqlite3": lambda source, to: write_bag(source, to / "a", "sqlite3"),
    "mcap": lambda source, to: write_bag(source, to / "a", "mcap"),
    "a lone .mcap": lambda source, to: next(write_bag(source, to / "a", "mcap").glob("*.mcap")),
    "no types": lambda source, to: strip_type_definitions(write_bag(source, to / "a", "sqlite3")),
    "compressed": lambda source, to: write_bag(
        source, to / "a", "mcap", ("/cam0/image_raw/compressed", "/cam1/image_raw/compressed")
    ),
    "no first slash": lambda source, to: write_bag(
        source, to / "a.bag", "ros1", ("cam0/image_raw", "cam1/image_raw"), "the/only/imu"
    ),
}


@pytest.mark.parametrize("write", BAGS.values(), ids=BAGS)
def test_every_kind_of_bag_holds_what_its_folder_does(brief, tmp_path, write):
    kalibr = write_kalibr(brief, tmp_path / "kalibr")
    assert contents(write(brief, tmp_path), calibration=str(kalibr)) == contents(brief)


def test_topics_are_the_calibrations_or_the_only_ones_or_else_listed(brief, tmp_path):
    stereo = write_bag(brief, tmp_path / "stereo", "mcap", ("/left", "/right"))
    mono = write_bag(brief, tmp_path / "mono", "mcap", ("/lens",))
    named = {"cam0": {"rostopic": "/left"}, "cam1": {"rostopic": "/right"}}
    kalibr = str(write_kalibr(brief, tmp_path / "kalibr", **named))
    assert contents(stereo, calibration=kalibr) == contents(brief)
    assert contents(mono, calibration=kalibr, mono=True) == contents(brief, mono=True)
    with pytest.raises(InputError, match=r"Image on /cam0/image_raw; it holds .*/left .*/right"):
        contents(stereo, calibration=str(brief))
    with pytest.raises(InputError, match=r"Image on /left; it holds .*/lens .*--mono"):
        contents(mono, calibration=kalibr)  # it could be either camera


@pytest.mark.parametrize(("name", "kind"), [("a.bag", "ros1"), ("a", "mcap")])
def test_intrinsics_may_come_from_camera_info(brief, tmp_path, name, kind):
    lens = ("intrinsics", "resolution", "distortion_coeffs", "distortion_model")
    settings = Settings(calibration=str(write_kalibr(brief, tmp_path / "kalibr", without=lens)))
    found = open_recording(write_bag(brief, tmp_path / name, kind), settings).calibration.rig
    points = np.random.default_rng(0).uniform([-1, -1, 2], [1, 1, 3], (9, 3))
    for camera, true in zip(
        found.cameras, open_recording(brief, settings).calibration.rig.cameras, strict=True
    ):
        np.testing.assert_allclose(camera.pixels(points), true.pixels(points))


def test_robots_of_one_fleet_have_their_own_rigs(fleet, tmp_path):
    bags = [write_bag(fleet / name, tmp_path / f"{name}.bag") for name in ("ada", "bob")]
    rigs = ["--calibration", f"ada={fleet / 'ada'}", "--calibration", fleet / "bob"]
    mr_slam("run", *bags, *rigs, "--out", tmp_path / "bags")
    mr_slam("run", fleet / "ada", fleet / "bob", "--out", tmp_path / "folders")
    for name in ("ada.tum", "ada.odometry.tum", "bob.tum"):
        assert (tmp_path / "bags" / name).read_text() == (tmp_path / "folders" / name).read_text()
    assert "names ada, but the robots are bob" in mr_slam("run", bags[1], *rigs, status=1).stderr


def test_a_bag_that_cannot_be_played_says_why(brief, tmp_path):
    bag = write_bag(brief, tmp_path / "flight.bag")
    with pytest.raises(InputError, match=r"flight\.bag: holds no calibration"):
        open_recording(bag, Settings())
    with pytest.raises(
        InputError, match=r"is 480x320, but .*euroc_calibration\.yaml, cam0 is for 752x480"
    ):
        open_recording(bag, Settings(calibration=str(EUROC_CALIBRATION)))


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_a_bag_that_was_cut_short_is_named(brief, tmp_path, kind):
    bag = BAGS[kind](brief, tmp_path)
    file = bag if bag.is_file() else next(bag.glob("a.*"))
    for damaged in (file.read_bytes()[:100_000], b"", b"\xff" * 99):
        file.write_bytes(damaged)
        with pytest.raises(InputError, match=r"/a(\.bag)?: unreadable bag"):
            contents(bag, calibration=str(brief))


@pytest.mark.parametrize("name", ["ros1_imu.bag", "ros2_db3"])
def test_a_real_bag_without_images_lists_what_it_holds(name):
    with pytest.raises(InputError, match=r"no sensor_msgs/msg/Image on .* \(sensor_msgs/msg/Imu\)"):
        open_recording(shared(f"data/bags/{name}"), Settings(calibration=str(EUROC_CALIBRATION)))


def test_a_damaged_message_is_counted_and_skipped(brief, tmp_path):
    bag, faults = write_bag(brief, tmp_path / "a", "sqlite3", ("/cam0/image_raw",)), Faults()
    with closing(sqlite3.connect(next(bag.glob("*.db3")))) as db, db:
        first = "SELECT min(id) FROM messages WHERE length(data) > 9999"
        db.execute(f"UPDATE messages SET data = substr(data, 1, 999) WHERE id = ({first})")
    assert contents(bag, faults, calibration=str(brief))[0] == contents(brief, mono=True)[0][1:]
    assert faults.counts == {Fault.DAMAGED_MESSAGES: 1}


def test_damage_deep_in_a_compressed_bag_leaves_the_results_so_far(fleet, tmp_path):
    bag = write_bag(fleet / "bob", tmp_path / "bob.bag", "lz4")
    with bag.open("r+b") as file:
        file.seek(bag.stat().st_size * 2 // 3)
        file.write(b"\xff" * 200_000)
    done = mr_slam("run", bag, "--calibration", fleet / "bob", "--out", tmp_path, status=1)
    (line,) = done.stderr.splitlines()
    assert "bob.bag: unreadable bag" in line
    assert len(np.loadtxt(tmp_path / "bob.tum")) >= 8
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("encoding", ["unknown", ""])
def test_an_unrelated_topic_of_unknown_encoding_in_sqlite_is_ignored(brief, tmp_path, encoding):
    bag, kind = write_bag(brief, tmp_path / "a", "sqlite3"), "std_srvs/srv/Empty_Event"
    with closing(sqlite3.connect(next(bag.glob("*.db3")))) as db, db:
        db.execute("INSERT INTO topics VALUES (99, '/a/_service_event', ?, 'cdr', '', '')", [kind])
        db.execute("INSERT INTO message_definitions VALUES (99, ?, ?, '', '')", [kind, encoding])
    assert contents(bag, calibration=str(brief)) == contents(brief)


def test_an_unrelated_topic_of_unknown_encoding_in_mcap_is_ignored(brief, tmp_path):
    bag = write_bag(brief, tmp_path / "a", "mcap")
    file, known = next(bag.glob("*.mcap")), b"CameraInfo\x07\0\0\0ros2msg"
    assert known in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(known, known.replace(b"ros2msg", b"unknown")))
    metadata = bag / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("format: cdr", "format: ''", 1))
    assert contents(bag, calibration=str(brief)) == contents(file, calibration=str(brief))
    assert contents(bag, calibration=str(brief)) == contents(brief)


@pytest.mark.parametrize("mode", ["FILE", "MESSAGE"])
def test_a_ros2_bag_may_be_compressed(brief, tmp_path, mode):
    writer = BagWriter(tmp_path / "a", "sqlite3")
    writer.bag.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    image, sample = np.full((320, 480), 7, np.uint8), ImuSample(5, (0, 0, 0), (0, 0, 9.8))
    with writer.bag:
        writer.imu("/imu0", sample)
        writer.image("/cam0/image_raw", 5, image)
    assert contents(tmp_path / "a", calibration=str(brief)) == ([(5, image.tobytes())], [sample])


@pytest.mark.parametrize(
    ("sensor", "binning", "roi", "intrinsics"),
    [
        ((960, 640), (2, 2), (0, 0, 0, 0), [400, 410, 250, 150]),
        ((960, 640), (0, 0), (100, 60, 320, 480), [800, 820, 400, 240]),
        ((1200, 900), (2, 1), (200, 500, 320, 960), [400, 820, 150, -200]),
    ],
)
def test_camera_info_is_cropped_and_binned(brief, tmp_path, sensor, binning, roi, intrinsics):
    camera = open_recording(brief).calibration.rig.cameras[0]
    whole = replace(camera, size=sensor, intrinsics=np.array([800.0, 820, 500, 300]))
    writer = BagWriter(tmp_path / "a", "mcap")
    with writer.bag:
        writer.camera_info("/cam0/camera_info", 5, whole, binning, roi)
        writer.imu("/imu0", ImuSample(5, (0, 0, 0), (0, 0, 9.8)))
        writer.image("/cam0/image_raw", 5, np.zeros((320, 480), np.uint8))
    lens = ("intrinsics", "resolution", "distortion_coeffs", "distortion_model")
    settings = Settings(calibration=str(write_kalibr(brief, tmp_path / "kalibr", without=lens)))
    (found,) = open_recording(tmp_path / "a", settings).calibration.rig.cameras
    assert (found.size, found.intrinsics.tolist()) == ((480, 320), intrinsics)
