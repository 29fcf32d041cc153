from itertools import pairwise

import pytest
import yaml

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.ros.launch.euroc import euroc_processes, launch_arguments
from mr_slam_descriptors.ros.launch.machines import robot_processes
from mr_slam_descriptors.share import EUROC_CALIBRATION


def parameters(process):
    pairs = [value.split(":=", 1) for option, value in pairwise(process.command) if option == "-p"]
    return {name: yaml.safe_load(value) for name, value in pairs}


def test_the_defaults_come_from_the_configuration_file():
    defaults = {argument.name: argument.default for argument in launch_arguments()}
    promised = {"recordings": "", "output": "", "rate": "1.0", "mono": "False", "calibration": ""}
    assert promised.items() <= defaults.items()


def test_each_recording_gets_a_robot_and_a_player_for_its_own_rig(fleet, tmp_path):
    given = {"recordings": f"{fleet / 'ada'},solo={fleet / 'bob'}", "output": str(tmp_path)}
    own = {process.name: parameters(process) for process in euroc_processes(given)}
    assert list(own) == ["server", "ada.robot", "ada.player", "solo.robot", "solo.player"]
    assert (own["ada.robot"]["mono"], own["solo.robot"]["mono"]) == (False, True)
    assert parameters(euroc_processes(given | {"mono": "true"})[1])["mono"]


def test_a_calibration_given_by_name_reaches_the_player_as_a_path_and_a_flag(fleet, tmp_path):
    given = {"recordings": f"{fleet / 'ada'},{fleet / 'bob'}", "output": str(tmp_path)}
    processes = euroc_processes(given | {"calibration": f"bob={fleet / 'ada'}"})
    own = {process.name: parameters(process) for process in processes}
    assert own["bob.player"]["calibration"] == str(fleet / "ada")
    assert own["bob.player"]["override_calibration"] is True
    assert own["ada.player"]["override_calibration"] is False


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"recordings": "absent"}, "absent: no such folder"),
        ({"rate": "0"}, "rate is 0"),
        ({"mono": "maybe"}, "true or false"),
        ({"model": "absent.onnx"}, "absent.onnx"),
        ({"calibration": str(EUROC_CALIBRATION)}, "would have no effect"),
        ({"ouptut": "there"}, "is it output"),
        ({}, "summary.json: holds earlier results"),
    ],
)
def test_bad_arguments_are_refused_before_anything_starts(brief, tmp_path, given, reason):
    (tmp_path / "summary.json").touch()
    with pytest.raises(InputError, match=reason):
        euroc_processes({"recordings": str(brief), "output": str(tmp_path)} | given)


def test_a_launch_that_overwrites_keeps_a_backup(brief, tmp_path):
    (tmp_path / "map.db").write_text("earlier")
    euroc_processes({"recordings": str(brief), "output": str(tmp_path), "overwrite": "true"})
    assert (tmp_path / "replaced.1" / "map.db").read_text() == "earlier"


@pytest.mark.parametrize(
    "given",
    [
        {"cam1": "/right", "mono": "true"},
        {"imu": "/imu", "odometry": "/odom"},
        {"overwrite": "true"},
    ],
)
def test_a_robots_argument_without_effect_is_refused(given):
    with pytest.raises(InputError, match="would have no effect"):
        robot_processes({"name": "ada"} | given)
