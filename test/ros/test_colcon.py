import os
import shutil
import subprocess
import sys
from pathlib import Path

from programs import ROOT

NAME = "mr_slam_descriptors"


def test_colcon_installs_the_launch_file_the_executables_and_the_model(tmp_path):
    ignore = shutil.ignore_patterns(".*", "results*", "build", "install", "log", "__pycache__")
    shutil.copytree(ROOT, tmp_path / "src" / NAME, symlinks=True, ignore=ignore)
    subprocess.run([Path(sys.executable).with_name("colcon"), "build"], cwd=tmp_path, check=True)
    shutil.rmtree(tmp_path / "src")
    prefix = tmp_path / "install" / NAME
    assert (prefix / "share/ament_index/resource_index/packages" / NAME).is_file()
    assert (prefix / "share" / NAME / "launch/euroc_multi.launch.py").is_file()
    assert {"mr-slam", "mr-slam-robot"} <= {path.name for path in (prefix / "lib" / NAME).iterdir()}

    (packages,) = prefix.rglob("*-packages")
    code = f"from {NAME}.share import *; print(STUDENT, LAUNCH_DEFAULTS, EUROC_CALIBRATION)"
    environment = os.environ | {"PYTHONPATH": str(packages)}
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    paths = [Path(path) for path in found.decode().split()]
    assert [path.is_file() and path.is_relative_to(prefix) for path in paths] == [True] * 3
