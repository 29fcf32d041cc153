"""The nodes' executables. They import late, so that Ctrl-C ends even a starting node quietly."""

import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import NoReturn

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.process import exit_with


def require_ros() -> None:
    if not find_spec("rclpy"):
        raise InputError("this needs ROS 2 Jazzy or later; source its setup.bash first")


def _main(kind: str) -> NoReturn:
    def run() -> None:
        require_ros()
        from mr_slam_descriptors.ros.host import run_hosted

        node = getattr(import_module(f"{__package__}.{kind}_node"), f"{kind.title()}Node")
        run_hosted(kind, lambda host: node(host).run())

    exit_with(run)


robot, server, player = (partial(_main, kind) for kind in ("robot", "server", "player"))

if __name__ == "__main__":
    _main(sys.argv[1])
