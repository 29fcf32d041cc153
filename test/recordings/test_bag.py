import numpy as np
import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.messages import FrameAssembler
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.share import EUROC_CALIBRATION

from bags import write_bag
from programs import mr_slam, shared


def test_a_bag_gives_the_same_odometry_as_its_folder(fleet, tmp_path):
    bag = write_bag(fleet / "ada", tmp_path / "bagged.bag")
    mr_slam("run", bag, fleet / "ada", "--calibration", fleet / "ada", "--out", tmp_path)
    from_bag, from_folder = (np.loadtxt(tmp_path / f"{n}.odometry.tum") for n in ("bagged", "ada"))
    assert len(from_bag) > 140
    np.testing.assert_array_equal(from_bag, from_folder)


def test_a_bag_that_cannot_be_played_says_why(brief, tmp_path):
    bag = write_bag(brief, tmp_path / "flight.bag")
    with pytest.raises(InputError, match=r"flight\.bag: holds no calibration"):
        open_recording(bag, Settings())
    with pytest.raises(
        InputError, match=r"is 480x320, but .*euroc_calibration\.yaml, cam0 is for 752x480"
    ):
        open_recording(bag, Settings(calibration=str(EUROC_CALIBRATION)))
    for damaged in (bag.read_bytes()[:100_000], b"", b"\xff" * 99):
        bag.write_bytes(damaged)
        with pytest.raises(InputError, match=r"flight\.bag: unreadable bag"):
            open_recording(bag, Settings(calibration=str(brief)))


def test_a_real_bag_without_images_lists_what_it_holds():
    with pytest.raises(InputError, match=r"no sensor_msgs/msg/Image on .* \(sensor_msgs/msg/Imu\)"):
        open_recording(
            shared("data/bags/ros1_imu.bag"), Settings(calibration=str(EUROC_CALIBRATION))
        )


def test_images_pair_in_either_order_and_a_lone_one_is_not_lost():
    assembler, image = FrameAssembler(2), np.zeros((1, 1))
    arrivals = [
        (1, 10),
        (0, 10),
        (0, 20),
        (1, 30),
        (0, 40),
        (1, 40),
        *((0, t) for t in range(50, 70)),
    ]
    frames = [frame for camera, stamp in arrivals for frame in assembler.add(camera, stamp, image)]
    assert [(f.stamp_ns, len(f.images)) for f in frames[:4]] == [(10, 2), (20, 1), (40, 2), (50, 1)]
    assert len(frames + assembler.flush()) == 23


def test_a_second_camera_on_another_topic_is_not_silently_left_out(brief, tmp_path):
    bag = write_bag(brief, tmp_path / "flight.bag")
    with (brief / "mav0/cam1/sensor.yaml").open("a") as sensor:
        sensor.write("rostopic: /right\n")
    with pytest.raises(InputError, match=r"no sensor_msgs/msg/Image on /right; .*--mono"):
        open_recording(bag, Settings(calibration=str(brief)))


def test_damage_deep_in_a_compressed_bag_leaves_the_results_so_far(fleet, tmp_path):
    bag = write_bag(fleet / "bob", tmp_path / "bob.bag", compressed=True)
    with bag.open("r+b") as file:
        file.seek(bag.stat().st_size * 2 // 3)
        file.write(b"\xff" * 200_000)
    done = mr_slam("run", bag, "--calibration", fleet / "bob", "--out", tmp_path, status=1)
    (line,) = done.stderr.splitlines()
    assert "bob.bag: unreadable bag" in line
    assert len(np.loadtxt(tmp_path / "bob.tum")) >= 8
