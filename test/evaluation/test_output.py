import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.evaluation.output import claim_folder


def test_a_server_that_cannot_know_its_robots_spares_every_trajectory(tmp_path):
    (tmp_path / "ada.odometry.tum").touch()
    claim_folder(tmp_path, [], overwrite=False, odometry=False)
    (tmp_path / "ada.tum").touch()
    with pytest.raises(InputError, match=r"ada\.tum: holds earlier results"):
        claim_folder(tmp_path, [], overwrite=False, odometry=False)


def test_overwriting_removes_the_whole_earlier_run_and_nothing_else(tmp_path):
    (tmp_path / "summary.json").write_text('{"robots": {"ada": {}}}')
    for name in ("ada.tum", "ada.2.tum", "ada.odometry.tum", "bob.tum", "truth.tum", "notes.txt"):
        (tmp_path / name).touch()
    claim_folder(tmp_path, ["bob"], overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {"truth.tum", "notes.txt"}
