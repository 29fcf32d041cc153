"""The server's end of each robot's two topics."""

import logging
import time
from collections.abc import Sequence

from rclpy.publisher import Publisher
from std_msgs.msg import UInt8MultiArray

from mr_slam_descriptors.protocol.records import ROBOT_NAME
from mr_slam_descriptors.ros.nodes.host import Host
from mr_slam_descriptors.ros.topics import names, transport
from mr_slam_descriptors.server.ingest.gate import MAX_ROBOTS
from mr_slam_descriptors.server.server import Server

_BATCH_S = 0.03  # messages that come within it share one write to the disk

_log = logging.getLogger("mr_slam.server")


class FleetLinks:
    def __init__(self, host: Host, server: Server, listed: Sequence[str]) -> None:
        """Without `listed` robots, it takes all that are directly below its namespace."""
        self.downlinks: dict[str, Publisher] = {}
        self._host, self._server, self._listed = host, server, listed
        self._prefix = host.node.get_namespace().rstrip("/") + "/"
        self._inbox: list[tuple[str, bytes]] = []
        self._full = False
        self.heard_s = time.monotonic()  # the last message

    @property
    def pattern(self) -> str:
        return f"{self._prefix}*/{names.KEYFRAMES}"

    def exchange(self) -> None:
        self._host.spin()
        if not self._inbox:
            return
        self.heard_s = time.monotonic()
        while time.monotonic() < self.heard_s + _BATCH_S:
            self._host.spin()
        batch, self._inbox = self._inbox, []
        replies = self._server.receive_all(batch, time.monotonic_ns())
        for (robot, _), reply in zip(batch, replies, strict=True):
            if reply:
                self.downlinks[robot].publish(transport.bytes_message(reply))

    def discover(self) -> None:
        for robot in self._listed or self._advertised():
            if robot in self.downlinks or not ROBOT_NAME.fullmatch(robot):
                continue
            if len(self.downlinks) < MAX_ROBOTS:
                self._link(robot)
            elif not self._full:
                self._full = True
                _log.warning("refused %s and any more: a fleet has at most %d", robot, MAX_ROBOTS)

    def _advertised(self) -> list[str]:
        suffix = f"/{names.KEYFRAMES}"
        return [
            topic.removeprefix(self._prefix).removesuffix(suffix)
            for topic, kinds in self._host.node.get_topic_names_and_types()
            if topic.endswith(suffix) and "std_msgs/msg/UInt8MultiArray" in kinds
        ]

    def _link(self, robot: str) -> None:
        node = self._host.node
        self.downlinks[robot] = node.create_publisher(
            UInt8MultiArray, f"{robot}/{names.CORRECTIONS}", transport.LINK_QOS
        )
        uplink = node.create_subscription(
            UInt8MultiArray,
            f"{robot}/{names.KEYFRAMES}",
            lambda message: self._inbox.append((robot, message.data.tobytes())),
            transport.LINK_QOS,
        )
        _log.info("listening to %s", uplink.topic_name)
