"""Chooses between a sensor's topic in the robot's namespace and one that other robots may share.

Calibration files of identical rigs name the same absolute topics, and nothing in a message says
which robot it comes from. So a robot that may use a topic outside its namespace announces that,
with a publisher that never publishes. Other robots see this claim in the ROS graph.
"""

import time

from rclpy.node import Node
from std_msgs.msg import Empty

from mr_slam_descriptors.ros.topics import names

# DDS needs time to show a new node the existing drivers and claims. If Fast DDS misses a node's
# first announcements, the next comes after 3 s. A longer wait delays the start.
_DISCOVERY_S = 4.5


class TopicChoice:
    """A sensor's preferred topic, and the fallback to use while that one has no publisher."""

    def __init__(
        self, node: Node, preferred: str, fallback: str | None = None, claimed: str | None = None
    ) -> None:
        """Claim the topic `claimed`, by default `name`, if it is outside the namespace."""
        self.preferred, self.fallback = preferred, fallback
        self._node = node
        self._discovery_end_s = time.monotonic() + _DISCOVERY_S
        claimed = claimed or self.name
        self._claim_topic = f"{claimed}/{names.CLAIM}"
        is_own = claimed.startswith(f"{node.get_namespace()}/")
        self._claim = None if is_own else node.create_publisher(Empty, self._claim_topic, 1)

    @property
    def name(self) -> str:
        """The topic in use, which is the fallback until that is dropped."""
        return self.fallback or self.preferred

    @property
    def is_discovering(self) -> bool:
        """Whether it is too early to tell that the fallback is this robot's."""
        return bool(self.fallback) and time.monotonic() < self._discovery_end_s

    def other_claimants(self) -> list[str]:
        """Return the namespaces of the other robots that claim the fallback."""
        if not self.fallback:
            return []
        claims = self._node.get_publishers_info_by_topic(self._claim_topic)
        return sorted({each.node_namespace for each in claims} - {self._node.get_namespace()})

    def drop_fallback(self) -> None:
        """Keep to the preferred topic from now on, even while its driver is down."""
        if self.fallback and self._claim:
            self._node.destroy_publisher(self._claim)
        self.fallback = None
