import cv2
import numpy as np
import pytest
from PIL import Image

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.descriptor.scoring import fpr95_percent, score
from mr_slam_descriptors.learning.descriptor.sources.folders import (
    find_sources,
    read_evaluation_pairs,
    read_sources,
)
from mr_slam_descriptors.learning.descriptor.sources.patch_set import PatchSet
from mr_slam_descriptors.numerics.geometry import inverse
from mr_slam_descriptors.robot.descriptors.student import Student
from mr_slam_descriptors.share import STUDENT
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.sensing import pixel_rays, simulated_rig
from mr_slam_descriptors.simulation.world import World


def read(*paths, seed=0):
    return read_sources(find_sources(paths), seed, "", lambda _: None)


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.asarray(image, np.uint8))


def error_percent(path):
    return score(Student(STUDENT).describe, read_evaluation_pairs(path))


@pytest.fixture
def ubc(tmp_path):
    """300 flat patches on two sheets. Three show each point, and their grey level is its number."""
    levels = np.pad(np.arange(300) // 3, (0, 212)).reshape(2, 16, 16)
    for index, sheet in enumerate(levels):
        save(tmp_path / "liberty" / f"patches{index:04}.bmp", np.kron(sheet, np.ones((64, 64))))
    (tmp_path / "liberty" / "info.txt").write_text("".join(f"{i // 3} 0\r\n" for i in range(300)))
    pairs = "297 99 0 299 99 0 0\r\n4 1 0 260 86 0 0\r\n"
    (tmp_path / "liberty" / "m50_100000_100000_0.txt").write_text(pairs)
    return tmp_path / "liberty"


@pytest.fixture
def hpatches(tmp_path):
    for sequence, first in (("i_dome", 10), ("v_wall", 20)):
        for name in ["ref"] + [f"{noise}{i}" for noise in "eht" for i in range(1, 6)]:
            column = np.kron(first + np.arange(3)[:, None], np.ones((65, 65)))
            save(tmp_path / "hpatches-release" / sequence / f"{name}.png", column)
    return tmp_path / "hpatches-release"


def test_a_ubc_set_gives_its_points_and_its_own_pairs(ubc):
    patches = read(ubc)["UBC"]
    assert patches.views.tolist() == [3] * 100
    np.testing.assert_array_equal(patches.patches.mean(axis=(1, 2)), np.arange(300) // 3)
    evaluation = read_evaluation_pairs(ubc)
    assert evaluation.patches[evaluation.pairs, 0, 0].tolist() == [[99, 99], [1, 86]]
    assert evaluation.matching.tolist() == [True, False]


def test_hpatches_gives_sixteen_views_of_each_row(hpatches):
    patches = read(hpatches)["HPatches"]
    assert patches.views.tolist() == [16] * 6
    np.testing.assert_array_equal(patches.patches[:, 9, 9], np.repeat([10, 11, 12, 20, 21, 22], 16))


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda folder: (folder / "info.txt").unlink(), r"info\.txt: missing; a UBC set holds"),
        (lambda folder: (folder / "info.txt").write_text(""), "whole numbers"),
        (lambda folder: (folder / "info.txt").write_text("-1 0"), "whole numbers"),
        (lambda folder: (folder / "patches0001.bmp").unlink(), r"0001\.bmp: missing"),
        (lambda folder: save(folder / "patches0001.bmp", np.zeros((8, 8))), "is 1024x1024"),
        (lambda folder: (folder / "patches0001.bmp").write_text("?"), "unreadable image"),
    ],
)
def test_a_broken_ubc_set_is_refused_with_what_was_expected(ubc, damage, complaint):
    damage(ubc)
    with pytest.raises(InputError, match=complaint):
        read(ubc)


def test_a_broken_hpatches_sequence_is_refused_with_what_was_expected(hpatches):
    save(hpatches / "v_wall" / "h2.png", np.zeros((130, 65)))
    with pytest.raises(InputError, match=r"h2\.png: is 65x130 .* as many as in ref\.png"):
        read(hpatches)
    (hpatches / "v_wall" / "ref.png").unlink()
    with pytest.raises(InputError, match=r"ref\.png: missing"):
        read(hpatches)


def test_a_folder_of_nothing_known_is_refused_with_every_layout(tmp_path):
    (tmp_path / "notes.txt").touch()
    (tmp_path / "again").symlink_to(tmp_path)
    with pytest.raises(InputError, match=r"holds no data; expected photographs, a UBC .* HPatches"):
        read(tmp_path)
    with pytest.raises(InputError, match="absent: no such"):
        read(tmp_path / "absent")


def test_runs_on_a_sheet_continue_across_rows_and_end_with_their_point(tmp_path, texture):
    a, b, c = (texture(32) for _ in range(3))
    save(tmp_path / "sheet.png", np.block([[a, a, b], [b, b, c]]))
    np.testing.assert_array_equal(read(tmp_path)["sheets"].patches, [a, a, b, b, b])
    save(tmp_path / "sheet.png", texture(40))
    with pytest.raises(InputError, match="40x40 pixels is not a grid"):
        read(tmp_path)


def test_a_photograph_gives_hard_but_matching_views_that_follow_the_seed(tmp_path, texture):
    save(tmp_path / "holiday" / "blobs.JPG", texture(256))
    save(tmp_path / "holiday" / "blank.png", np.zeros((1, 3000)))
    (tmp_path / "holiday" / "._blobs.JPG").write_text("left by macOS")
    first, again, other = (read(tmp_path, seed=seed)["photos"].patches for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).mean() > 0.9
    assert 0 < error_percent(tmp_path) < 15


def test_a_photograph_taken_sideways_is_stood_upright(tmp_path, texture):
    photo, exif = texture(128), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(photo)).save(tmp_path / "sideways.png", exif=exif)
    save(tmp_path / "upright.png", photo)
    a, b = (read(tmp_path / name)["photos"].patches for name in ("sideways.png", "upright.png"))
    np.testing.assert_array_equal(a, b)


@pytest.fixture
def posed(tmp_path):
    camera, world, lines = simulated_rig(1).cameras[0], World.generate(3), ["# name, then P"]
    camera.distortion[:] = 0
    fx, fy, cx, cy = camera.intrinsics
    for index, T in enumerate(Flight(1).T_world_imu(0.5 * np.arange(4)) @ camera.T_imu_cam):
        save(tmp_path / f"view {index}.png", world.render(T, pixel_rays(camera)).clip(0, 255))
        P = (-2) ** index * np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]) @ inverse(T)[:3]
        lines.append(f"view {index}.png " + " ".join(map(str, P.ravel())))
    (tmp_path / "projections.txt").write_text("\n".join(lines))
    return tmp_path


def test_posed_views_give_true_matches_whatever_the_matrices_scale_and_sign(posed):
    views = read(posed)["posed views"].views
    assert len(views) > 100
    assert set(views) == {3, 4}
    assert error_percent(posed) < 2


@pytest.mark.parametrize("numbers", ["1 2 3", "0 " * 12, "nan " * 12, "1,0 " * 12])
def test_a_bad_projection_is_refused_by_line(posed, numbers):
    with (posed / "projections.txt").open("a") as file:
        file.write(f"\nview.png {numbers}")
    with pytest.raises(InputError, match="line 6: expected an image's name and its 3x4"):
        read(posed)


def test_a_recording_gives_its_tracks(fleet):
    assert len(read(fleet / "bob")["recordings"].views) > 200
    assert error_percent(fleet / "bob") < 2


def test_a_pair_is_two_different_views_of_its_point():
    numbered = np.arange(8)[:, None, None] * np.ones((32, 32))
    patches = PatchSet.labelled(numbered, np.array([5, 2, 5, 9, 2, 2, 7, 7]))
    rows = patches.draw_pairs(np.repeat([0, 1, 2], 50), np.random.default_rng(0))
    pairs = set(map(frozenset, patches.patches[rows, 0, 0].T.tolist()))
    assert pairs == set(map(frozenset, [(1, 4), (1, 5), (4, 5), (0, 2), (6, 7)]))


def test_ties_are_interpolated_along_the_roc_curve():
    distances = np.array([1] * 9 + [5] + [5, 5, 9, 9])
    assert fpr95_percent(distances, np.arange(14) < 10) == pytest.approx(25)
