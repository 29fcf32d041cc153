"""The command `mr-slam echo`."""

from argparse import Namespace

from mr_slam_descriptors.protocol.text import describe
from mr_slam_descriptors.ros.__main__ import require_ros


def echo(arguments: Namespace) -> int:
    """Print the messages of a keyframes or corrections topic as text."""
    require_ros()
    from mr_slam_descriptors.ros.topics.listener import listen

    listen(arguments.topic, arguments.count, lambda data: print(describe(data), flush=True))
    return 0
