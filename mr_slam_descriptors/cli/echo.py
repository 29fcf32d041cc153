"""`mr-slam echo`."""

from argparse import Namespace
from importlib.util import find_spec

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.text import describe


def echo(arguments: Namespace) -> int:
    if not find_spec("rclpy"):
        raise InputError("echo needs ROS 2; source its setup.bash first")
    from mr_slam_descriptors.ros.listener import listen

    listen(arguments.topic, arguments.count, lambda data: print(describe(data), flush=True))
    return 0
