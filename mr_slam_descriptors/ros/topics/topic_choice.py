"""Chooses between a sensor's topic in the robot's namespace and one that other robots may share.

Calibration files of identical rigs name the same absolute topics, and nothing in a message says
which robot it comes from. So a robot that may use a topic outside its namespace announces that,
with a publisher that never publishes. Other robots see this claim in the ROS graph.
"""

import time

from rclpy.node import Node
from std_msgs.msg import Empty

from mr_slam_descriptors.ros.topics import names

_DISCOVERY_S = 2.0  # for DDS to show a new node the drivers and claims that exist already


class TopicChoice:
    def __init__(
        self, node: Node, preferred: str, fallback: str | None = None, claimed: str | None = None
    ) -> None:
        """The claim is on `claimed`, which by default is the last of the two topics."""
        self.preferred, self.fallback = preferred, fallback
        self._node, self._settled_s = node, time.monotonic() + _DISCOVERY_S
        claimed = claimed or self.name
        self._claim_topic = f"{claimed}/{names.CLAIM}"
        is_own = claimed.startswith(f"{node.get_namespace()}/")
        self._claim = None if is_own else node.create_publisher(Empty, self._claim_topic, 1)

    @property
    def name(self) -> str:
        """The topic that is in use, or that would be without a driver in the namespace."""
        return self.fallback or self.preferred

    @property
    def is_discovering(self) -> bool:
        """Whether it is too early to tell that the fallback is this robot's."""
        return bool(self.fallback) and time.monotonic() < self._settled_s

    def rivals(self) -> list[str]:
        """Return the namespaces of the other robots that claim the fallback."""
        claims = self._node.get_publishers_info_by_topic(self._claim_topic) if self.fallback else []
        return sorted({each.node_namespace for each in claims} - {self._node.get_namespace()})

    def drop_fallback(self) -> None:
        """Keep to the preferred topic from now on, even while its driver is down."""
        if self.fallback and self._claim:
            self._node.destroy_publisher(self._claim)
        self.fallback = None
