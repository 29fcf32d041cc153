"""Connects the server to the uplink and the downlink topic of each robot."""

import logging
import time
from collections.abc import Sequence

from rclpy.publisher import Publisher
from std_msgs.msg import UInt8MultiArray

from mr_slam_descriptors.protocol.records import ROBOT_NAME
from mr_slam_descriptors.ros.nodes.runner import NodeRunner
from mr_slam_descriptors.ros.topics import names, transport
from mr_slam_descriptors.server.ingest.gate import MAX_ROBOTS
from mr_slam_descriptors.server.server import Server

# Messages that come within this time share one write to the disk, and their replies wait for it.
_BATCH_S = 0.01

_log = logging.getLogger("mr_slam.server")


class FleetLinks:
    """Finds the robots, passes their messages to the server, and publishes its replies."""

    def __init__(self, runner: NodeRunner, server: Server, listed: Sequence[str]) -> None:
        """Link the `listed` robots or, if there are none, all directly below the namespace."""
        self.downlinks: dict[str, Publisher] = {}
        self._runner, self._server, self._listed = runner, server, listed
        self._prefix = runner.node.get_namespace().rstrip("/") + "/"
        self._received: list[tuple[str, bytes]] = []
        self._logged_fleet_limit = False
        self.last_message_s = time.monotonic()

    @property
    def topic_pattern(self) -> str:
        """The form of the uplink topics' names, to show to users."""
        return f"{self._prefix}*/{names.KEYFRAMES}"

    def exchange(self) -> None:
        """Spin the node. If messages arrive, give them to the server as one batch, and reply."""
        self._runner.spin_once()
        if not self._received:
            return
        self.last_message_s = time.monotonic()
        while time.monotonic() < self.last_message_s + _BATCH_S:
            self._runner.spin_once()
        batch, self._received = self._received, []
        replies = self._server.receive_all(batch, time.monotonic_ns())
        for (robot, _), reply in zip(batch, replies, strict=True):
            if reply:
                self.downlinks[robot].publish(transport.bytes_message(reply))

    def discover(self) -> None:
        """Link the robots that have no link yet."""
        for robot in self._listed or self._advertised():
            if robot in self.downlinks or not ROBOT_NAME.fullmatch(robot):
                continue
            if len(self.downlinks) < MAX_ROBOTS:
                self._link(robot)
            elif not self._logged_fleet_limit:
                self._logged_fleet_limit = True
                _log.warning("refused %s and any more: a fleet has at most %d", robot, MAX_ROBOTS)

    def _advertised(self) -> list[str]:
        """Return the namespaces that have an uplink topic in the ROS graph."""
        suffix = f"/{names.KEYFRAMES}"
        return [
            topic.removeprefix(self._prefix).removesuffix(suffix)
            for topic, types in self._runner.node.get_topic_names_and_types()
            if topic.endswith(suffix) and "std_msgs/msg/UInt8MultiArray" in types
        ]

    def _link(self, robot: str) -> None:
        node = self._runner.node
        self.downlinks[robot] = node.create_publisher(
            UInt8MultiArray, f"{robot}/{names.CORRECTIONS}", transport.LINK_QOS
        )
        uplink = node.create_subscription(
            UInt8MultiArray,
            f"{robot}/{names.KEYFRAMES}",
            lambda message: self._received.append((robot, message.data.tobytes())),
            transport.LINK_QOS,
        )
        _log.info("listening to %s", uplink.topic_name)
