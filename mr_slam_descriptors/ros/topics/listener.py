"""Listens to a keyframes or corrections topic."""

import os
from collections.abc import Callable

from rclpy.exceptions import InvalidTopicNameException
from std_msgs.msg import UInt8MultiArray

from mr_slam_descriptors.errors import as_input_error
from mr_slam_descriptors.ros.nodes.runner import NodeRunner, run_node
from mr_slam_descriptors.ros.topics.transport import LINK_QOS


def listen(topic: str, count: int, on_bytes: Callable[[bytes], None]) -> None:
    """Pass on the bytes of `count` messages or, if that is zero, of all until Ctrl-C."""

    def program(runner: NodeRunner) -> None:
        with as_input_error(topic, InvalidTopicNameException):
            queue = runner.subscribe(UInt8MultiArray, topic, LINK_QOS)
        received = 0
        while not runner.stop.is_set() and (count <= 0 or received < count):
            runner.spin_once()
            if queue:
                on_bytes(queue.popleft().data.tobytes())
                received += 1

    run_node(f"echo_{os.getpid()}", program)
