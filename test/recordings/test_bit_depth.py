import numpy as np
import pytest
from PIL import Image

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.recordings.calibration import read_calibration
from mr_slam_descriptors.recordings.frames import FrameAssembler
from mr_slam_descriptors.recordings.images import read_grey, read_rgb
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample
from mr_slam_descriptors.settings import Settings

from bags import BagWriter

DAWN = [3, 3, 10, 15, 17, 40, 63, 65, 200, 255]  # in 8 bits


def flat(value):
    return np.full((320, 480), value, np.uint16)


def write_dawn(folder, bits):
    paths = sorted(folder.glob("mav0/cam0/data/*"))
    for path, level in zip(paths, DAWN, strict=True):
        Image.fromarray(flat(level << bits - 8)).save(path)
    return paths


def levels(path, **settings):
    items = open_recording(path, Settings(**settings)).read()
    return [item.images[0][0, 0] for item in items if isinstance(item, Frame)]


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_a_folder_that_starts_in_the_dark_has_one_gain(brief, bits):
    write_dawn(brief, bits)
    assert levels(brief) == DAWN


def test_a_bag_that_starts_in_the_dark_has_one_gain(brief, tmp_path):
    writer = BagWriter(tmp_path / "a.bag", "ros1")
    with writer.bag:
        for index, level in enumerate(DAWN):
            writer.imu("/imu0", ImuSample(index * 10**8, (0, 0, 0), (0, 0, 9.8)))
            writer.image("/cam0/image_raw", index * 10**8, flat(level << 4))
    assert levels(tmp_path / "a.bag", calibration=str(brief)) == DAWN


def test_the_photographs_of_one_folder_share_their_gain(brief):
    paths = write_dawn(brief, 12)
    assert [read_grey(path)[0, 0] for path in paths] == DAWN
    assert [read_rgb(path)[0, 0, 1] for path in paths] == DAWN


def live_levels(folder, images):
    assembler = FrameAssembler(read_calibration(folder, mono=True), Faults())
    frames = [assembler.add(0, stamp, "/cam", each.copy)[0] for stamp, each in enumerate(images)]
    return [int(frame.images[0][0, 0]) for frame in frames]


def test_a_stated_bit_depth_fixes_a_live_cameras_gain(brief):
    with (brief / "mav0/cam0/sensor.yaml").open("a") as file:
        file.write("\nbit_depth: 12\n")
    assert live_levels(brief, [flat(level << 4) for level in DAWN]) == DAWN
    with pytest.raises(InputError, match=r"/cam: a pixel is 4096, but .* bit_depth is 12"):
        live_levels(brief, [flat(4096)])


def test_a_glint_makes_no_jump_in_a_live_cameras_brightness(brief):
    glint = flat(800)
    glint[9, 9] = 4095
    seen = np.array(live_levels(brief, [flat(800), glint, *[flat(800)] * 30]))
    assert (seen[0], seen[-1]) == (200, 50)
    assert (seen[1:] / seen[:-1]).min() > 0.93
