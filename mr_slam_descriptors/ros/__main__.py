"""The nodes' executables."""

import argparse
import json
import sys
from functools import partial
from importlib.util import find_spec
from typing import NoReturn

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.runtime.process import exit_with, load


def require_ros() -> None:
    if not find_spec("rclpy"):
        raise InputError("this needs ROS 2 Jazzy or later; source its setup.bash first")


def _main(kind: str) -> NoReturn:
    parser = argparse.ArgumentParser(f"mr-slam-{kind}", description=f"The {kind} node.")
    parser.add_argument(
        "--ros-args",
        nargs=argparse.REMAINDER,
        help="remappings and parameters: see docs/reference.md",
    )
    # A launch's arguments must beat its parameter file, which ROS's own -p does not always do.
    parser.add_argument("--parameters", type=json.loads, default={}, help=argparse.SUPPRESS)
    overrides = parser.parse_args().parameters

    def run() -> None:
        require_ros()
        load("ros.nodes.host").run_hosted(kind, load(f"ros.nodes.{kind}_node").run, overrides)

    exit_with(run)


robot, server, player = (partial(_main, kind) for kind in ("robot", "server", "player"))

if __name__ == "__main__":
    _main(sys.argv.pop(1))
