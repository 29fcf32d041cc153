"""Listens to a keyframes or corrections topic."""

import os
from collections.abc import Callable

from rclpy.exceptions import InvalidTopicNameException
from std_msgs.msg import UInt8MultiArray

from mr_slam_descriptors.errors import as_input_error
from mr_slam_descriptors.ros.nodes.host import Host, run_hosted
from mr_slam_descriptors.ros.topics.transport import LINK_QOS


def listen(topic: str, count: int, on_bytes: Callable[[bytes], None]) -> None:
    """Until `count` messages have come or, if that is zero, until Ctrl-C."""

    def program(host: Host) -> None:
        with as_input_error(topic, InvalidTopicNameException):
            inbox = host.inbox(UInt8MultiArray, topic, LINK_QOS)
        heard = 0
        while not host.stop.is_set() and not 0 < count <= heard:
            host.spin()
            if inbox:
                on_bytes(inbox.popleft().data.tobytes())
                heard += 1

    run_hosted(f"echo_{os.getpid()}", program, {})
