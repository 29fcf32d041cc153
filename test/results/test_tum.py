import os
import shutil

import numpy as np
import pytest

from mr_slam_descriptors.numerics.geometry import pose
from mr_slam_descriptors.results.tum import LiveFiles, RobotFiles


def write(files, second, map_id=0):
    """Write a frame at the odometry's origin, which lies 10 m along x for each map's id."""
    files.write(second * 10**9, np.eye(4), map_id, pose(np.eye(3), np.array([10.0 * map_id, 0, 0])))


def one_start(folder, second, overwrite=False):
    write(files := RobotFiles(folder, "ada", overwrite), second)
    files.close()


def test_the_live_file_holds_the_frames_in_the_map_that_the_robot_ends_in(tmp_path):
    files, path = RobotFiles(tmp_path, "ada"), tmp_path / "ada.live.tum"
    for second, map_id in enumerate([-1, 1, 1, 0, 0, 1]):
        write(files, second, map_id)
    assert np.loadtxt(path)[:, :2].tolist() == [[1, 10], [2, 10], [5, 10]]
    files.enter_map(0)
    assert np.loadtxt(path)[:, :2].tolist() == [[3, 0], [4, 0]]
    files.enter_map(2)
    files.close()
    assert (path.read_text(), len(np.loadtxt(tmp_path / "ada.odometry.tum"))) == ("", 6)


@pytest.mark.parametrize("kind", ["odometry", "live"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_robot_that_starts_again_keeps_its_earlier_poses(tmp_path, overwrite, kind):
    for second in (1, 2, 3):
        one_start(tmp_path, second, overwrite)
    assert sorted(np.loadtxt(path)[0] for path in tmp_path.rglob(f"*.{kind}*.tum")) == [1, 2, 3]
    assert np.loadtxt(tmp_path / f"ada.{kind}.tum")[0] == (3 if overwrite else 1)


def test_poses_outlive_the_deletion_of_their_folder(tmp_path):
    write(files := RobotFiles(tmp_path / "out", "ada"), 1)
    shutil.rmtree(tmp_path / "out")
    write(files, 2)
    files.close()
    for kind in ("odometry", "live"):
        assert np.loadtxt(tmp_path / f"out/ada.{kind}.tum")[:, 0].tolist() == [1, 2]


def test_a_live_file_of_an_earlier_run_is_never_read(tmp_path):
    for second in (1, 2):
        one_start(tmp_path, second)
    live = LiveFiles(tmp_path)
    assert live.read(["ada"]) == {}
    for kind in ("odometry", "live"):
        (tmp_path / f"ada.{kind}.tum").unlink()
    one_start(tmp_path, 3)  # takes the first name again, while the second is still there
    os.utime(tmp_path / "ada.live.tum", (0, 0))  # as by a machine whose clock is behind
    assert live.read(["ada", "bob"])["ada"].stamps_ns.tolist() == [3 * 10**9]
    assert live.read(["bob"]) == {}
