import numpy as np
import pytest
from PIL import Image
from rosbags.highlevel import AnyReader

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.recordings.bag import grey_image
from mr_slam_descriptors.recordings.bit_depth import BitDepth
from mr_slam_descriptors.recordings.calibration import Calibration
from mr_slam_descriptors.recordings.frames import FrameAssembler
from mr_slam_descriptors.recordings.images import read_grey
from mr_slam_descriptors.simulation.sensing import simulated_rig

from image_cases import DAMAGED, MESSAGES, assert_gives_the_grey, assert_is_refused
from programs import shared


@pytest.mark.parametrize("name", MESSAGES)
def test_every_encoding_with_padded_rows_gives_the_same_grey_by_rosbags_image(name):
    assert_gives_the_grey(grey_image, MESSAGES[name])


@pytest.mark.parametrize("name", DAMAGED)
def test_an_unreadable_image_names_its_topic_by_rosbags_image(name):
    assert_is_refused(grey_image, DAMAGED[name])


def test_a_dark_image_does_not_change_a_cameras_gain():
    depth = BitDepth()
    levels = [depth.to_8_bits(np.array([value], np.uint16))[0] for value in (4095, 160)]
    assert levels == [255, 10]


def test_a_float_image_is_refused_rather_than_read_as_black(tmp_path):
    Image.fromarray(np.full((4, 4), 0.5, np.float32)).save(tmp_path / "a.tiff")
    with pytest.raises(InputError, match="floating-point"):
        read_grey(tmp_path / "a.tiff")


def assemble(arrivals, faults=None):
    assembler = FrameAssembler(Calibration(None, simulated_rig(2), ("", "")), faults or Faults())
    frames = []
    for camera, time_ms, *shape in arrivals:
        image = np.full(shape or (320, 480), camera, np.uint8)
        frames += assembler.add(camera, round(time_ms * 1e6), "/cam", image.copy)
    return [(f.stamp_ns / 1e6, [i[0, 0] for i in f.images]) for f in frames + assembler.flush()]


def test_images_pair_in_either_order_and_a_lone_one_is_not_lost():
    arrivals = [(1, 10), (0, 10), (0, 20), (1, 30), (0, 40), (1, 40.3)]
    frames = assemble(arrivals + [(0, time_ms) for time_ms in range(50, 250, 10)])
    assert frames[:4] == [(10, [0, 1]), (20, [0]), (40, [0, 1]), (50, [0])]
    assert len(frames) == 23


def test_a_wrong_size_is_a_mistake_at_first_and_damage_later():
    with pytest.raises(InputError, match="the image is 3x2"):
        assemble([(0, 10, 2, 3)])
    assert len(assemble([(0, 10), (0, 20, 2, 3), (0, 30)], faults := Faults())) == 2
    assert faults.counts == {Fault.DAMAGED_MESSAGES: 1}


def test_real_compressed_images_decode():
    with AnyReader([shared("data/bags/ros1_compressed_images.bag")]) as bag:
        messages = [bag.deserialize(data, each.msgtype) for each, _, data in bag.messages()]
    images = [BitDepth().to_8_bits(grey_image(each, "")) for each in messages]
    assert [image.shape for image in images] == [(240, 424), (171, 224), (480, 640), (480, 640)]
    assert min(image.std() for image in images) > 10
