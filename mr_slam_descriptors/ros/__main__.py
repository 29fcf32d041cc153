"""The entry points of the nodes' executables."""

import argparse
import sys
from functools import partial
from importlib.util import find_spec
from typing import NoReturn

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.runtime.process import exit_with, load


def require_ros() -> None:
    if not find_spec("rclpy"):
        raise InputError("this needs ROS 2 Jazzy or later; source its setup.bash first")


def _main(node_name: str) -> NoReturn:
    parser = argparse.ArgumentParser(f"mr-slam-{node_name}", description=f"The {node_name} node.")
    parser.add_argument(
        "--ros-args",
        nargs=argparse.REMAINDER,
        help="remappings and parameters: see docs/reference.md",
    )
    parser.parse_args()

    def run() -> None:
        require_ros()
        if node_name != "server" and not find_spec("cv_bridge"):
            raise InputError("this node needs cv_bridge; install ros-$ROS_DISTRO-cv-bridge")
        load("ros.nodes.runner").run_node(node_name, load(f"ros.nodes.{node_name}_node").run)

    exit_with(run)


robot = partial(_main, "robot")
server = partial(_main, "server")
player = partial(_main, "player")

if __name__ == "__main__":
    _main(sys.argv.pop(1))
