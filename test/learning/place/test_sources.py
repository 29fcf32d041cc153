import shutil

import numpy as np
import pytest
from PIL import Image

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place import photos
from mr_slam_descriptors.learning.place.scoring import right_answers
from mr_slam_descriptors.learning.place.sources.naming import read_domains, read_source
from mr_slam_descriptors.numerics.geometry import Trajectory, pose
from mr_slam_descriptors.recordings.images import read_rgb
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.results.tum import tum_text
from mr_slam_descriptors.sensors.measurements import Frame
from mr_slam_descriptors.settings import Settings

HEADER = "image,latitude,longitude\n"


def fill(folder, *names):
    for shade, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 6), (40 * shade, 0, 0)).save(folder / name, "PNG")
    return str(folder)


def test_a_route_is_placed_by_its_numbers_however_the_files_are_named(tmp_path):
    fill(tmp_path, "cam2_9.png", "cam2_10.JPG", "cam2_012.jpeg", "._cam2_9.png")
    (tmp_path / ".DS_Store").touch()
    (tmp_path / "notes.txt").touch()
    found, kind = read_source(str(tmp_path))
    assert sorted(found.positions[:, 0]) == [9, 10, 12]
    assert kind.radius == 2


def test_classes_match_by_name_and_a_folder_inside_one_is_an_observation(tmp_path):
    reference = fill(tmp_path / "sheets", "ash/a.png", "ash/b.png", "elm/a.png", "ip\xea/a.png")
    queries = fill(tmp_path / "field", "ipe\u0302/walk/a.png", "ipe\u0302/walk/b.png", "ash/c.png")
    right = right_answers(read_domains(reference, queries), tolerance=1e12)
    assert right.tolist() == [[True, False, False], [False, False, True]]


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ([], "holds no images"),
        (["door.png"], "door.png: its name has no number"),
        (["1.png", "ash/a.png"], "both images .* and folders"),
        (["1.png", "2.png", "3.png"], "has 3 images, but the limit is 2"),
    ],
)
def test_a_folder_that_cannot_be_used_says_why(tmp_path, monkeypatch, names, reason):
    monkeypatch.setattr(photos, "MAX_IMAGES", 2)
    with pytest.raises(InputError, match=reason):
        read_source(fill(tmp_path, *names))


def test_a_damaged_image_is_named(route, tmp_path):
    image = shutil.copytree(route[0], tmp_path / "day") / "7.png"
    image.write_bytes(image.read_bytes()[:200])
    with pytest.raises(InputError, match=r"7\.png: unreadable image"):
        read_source(str(image.parent))


def test_two_kinds_of_position_are_not_compared(route, tmp_path):
    with pytest.raises(InputError, match="give two of one kind"):
        read_domains(str(route[0]), fill(tmp_path, "ash/a.png"))


def test_an_image_reads_the_same_on_its_side_or_in_16_bits(tmp_path):
    grey = 5 * np.arange(48, dtype=np.uint8).reshape(6, 8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    for name in ("turned.png", "deep.png"):
        assert np.array_equal(read_rgb(tmp_path / name), np.dstack([grey] * 3))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "in/a.png,60,10\nin/b.png,60.001,10\nin/c.png,60,10.001\n",
        "image;latitude;longitude\nin/a.png;60;10\nin/b.png;60,001;10\nin/c.png;60;10,001\n",
        "\ufeffLongitude, Image ,Latitude,note\r\n\r\n10,in\\a.png,60,\r\n"
        '10,"in/b.png",60.001,"a, b"\r\n,,,\r\n10.001,in/c.png,60\r\n10,in/a.png,60,again',
    ],
)
def test_geotags_become_metres(tmp_path, text):
    fill(tmp_path / "in", "a.png", "b.png", "c.png")
    (tmp_path / "tags.CSV").write_bytes(text.encode())
    found, kind = read_source(str(tmp_path / "tags.CSV"))
    apart_m = np.linalg.norm(found.positions - found.positions[0], axis=1)
    assert apart_m == pytest.approx([0, 111.2, 55.6], abs=0.1)
    assert found.pixels[:, 0, 0, 0].tolist() == [0, 40, 80]
    assert kind.radius == 25


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("image,x,y\na.png,1,2", "names the columns image,latitude,longitude"),
        (HEADER, "lists no images"),
        (HEADER + "a.png,153,-27", "line 2: expected degrees from -90 to 90"),
        (HEADER + "a.png,nan,1", "line 2: expected degrees"),
        (HEADER + "a.png,27,4,153,0", "line 2: has 5 cells, not 3"),
        (HEADER + "a.png,1,2\na.png,1,3", "line 3: an earlier row gives a.png another position"),
        (HEADER + "gone.png,1,2", r"gone\.png: unreadable image: No such file"),
    ],
)
def test_bad_geotags_say_what_is_wrong(tmp_path, text, reason):
    (tmp_path / "tags.csv").write_text(text)
    with pytest.raises(InputError, match=reason):
        read_source(str(tmp_path / "tags.csv"))


def test_keyframes_are_placed_by_the_trajectory_and_a_turn_is_another_place(brief, tmp_path):
    recording = open_recording(brief, Settings())
    frames = [each for each in recording.read() if isinstance(each, Frame)][::4]
    T_cam_imu = np.linalg.inv(recording.calibration.rig.cameras[0].T_imu_cam)
    ahead, about = np.eye(3), np.diag([-1.0, 1, -1])
    cameras = pose(np.array([ahead, ahead, about]), np.array([[0, 0, 0], [1, 0, 0], [0, 0, 0]]))
    path = Trajectory(np.array([frame.stamp_ns for frame in frames]), cameras @ T_cam_imu)
    (tmp_path / "ada.tum").write_text(tum_text(path))
    found, _ = read_source(f"{tmp_path}/ada.tum={brief}")
    apart = np.linalg.norm(found.positions - found.positions[0], axis=1)
    assert apart == pytest.approx([0, 1, 4], abs=1e-4)
    expected = Image.fromarray(frames[1].images[0]).resize(photos.KEPT_SIZE)
    assert np.array_equal(found.pixels[1, ..., 0], expected)

    for text, reason in (("5 0 0 0 0 0 0 1", "shares no stamp"), ("", "no rows")):
        (tmp_path / "ada.tum").write_text(text)
        with pytest.raises(InputError, match=reason):
            read_source(f"{tmp_path}/ada.tum={brief}")
