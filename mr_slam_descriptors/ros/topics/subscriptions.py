"""Subscribes to sensor topics, each with the message type and the reliability of its publisher."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu

from mr_slam_descriptors.recordings import messages
from mr_slam_descriptors.ros.nodes.runner import NodeRunner
from mr_slam_descriptors.ros.topics import transport
from mr_slam_descriptors.ros.topics.topic_choice import TopicChoice


class _MessageType(NamedTuple):
    message_class: type
    contents: str  # what the messages are called in the log
    queue_depth: int


_TYPES = {
    messages.IMAGE: _MessageType(Image, "images", transport.IMAGE_DEPTH),
    messages.COMPRESSED_IMAGE: _MessageType(CompressedImage, "images", transport.IMAGE_DEPTH),
    messages.IMU: _MessageType(Imu, "IMU samples", transport.SAMPLE_DEPTH),
    messages.ODOMETRY: _MessageType(Odometry, "odometry", transport.SAMPLE_DEPTH),
    messages.CAMERA_INFO: _MessageType(CameraInfo, "the intrinsics", 1),
}
# A shorter period finds a new publisher sooner, and reads the ROS graph more often.
_GRAPH_PERIOD_S = 0.2
# A topic that is silent for this long is reported. Much less would report a slow sensor too.
_SILENCE_S = 2.0
# A driver that restarts is silent for at least this long, and for this many of its periods.
# Less would take a live driver's jitter for a restart, and so accept a second publisher.
_RESTART_S, _RESTART_PERIODS = 0.3, 3
_LEASE_S = 30.0  # DDS lists a killed publisher until its lease ends: 20 s in Fast DDS
_MAX_SUGGESTED_TOPICS = 5  # keeps the warning to one readable line
_NAMESPACE_ADVICE = "start each robot's drivers in that robot's namespace"


@dataclass(frozen=True)
class _Publication:
    """How a sensor is published, which its subscription must match."""

    topic: str
    type_name: str
    best_effort: bool


class Subscriptions:
    """Subscribes to several sensors, and queues their messages in the order of arrival."""

    def __init__(self, node: Node, types: Mapping[TopicChoice, str]) -> None:
        """`types` gives each topic's message type. Images may come compressed instead."""
        self._queue: deque[tuple[_SensorSubscription, Any]] = deque()
        self._sensors = [
            _SensorSubscription(node, choice, type_name, self._queue)
            for choice, type_name in types.items()
        ]

    def follow_publishers(self) -> None:
        """Read the ROS graph, and make each subscription match its topic's current publisher."""
        for sensor in self._sensors:
            sensor.follow_publisher()

    def following_publishers(self, runner: NodeRunner) -> AbstractContextManager[object]:
        """Return a context within which `follow_publishers` is called periodically."""
        return runner.timer(_GRAPH_PERIOD_S, self.follow_publishers)

    def take(self) -> Iterator[tuple[TopicChoice, Any]]:
        """Yield the queued messages with their topics, except those of a refused topic."""
        while self._queue:
            sensor, message = self._queue.popleft()
            if sensor.has_one_publisher():
                yield sensor.choice, message

    def waiting_for(self) -> list[str]:
        """Describe each topic that is silent, for the node's status."""
        in_use = {sensor.choice.name for sensor in self._sensors}
        return [sensor.waiting_for(in_use) for sensor in self._sensors if sensor.is_silent]

    def close(self) -> None:
        for sensor in self._sensors:
            sensor.unsubscribe()


class _ArrivalTimes:
    """Records when a subscription's messages arrive, to tell when their publisher has stopped."""

    def __init__(self) -> None:
        self.last_s = self._first_s = self._resumed_s = -math.inf
        self._count = 0

    def add(self) -> None:
        now_s = time.monotonic()
        if self._is_overdue(now_s):
            self._resumed_s = now_s
        if not self._count:
            self._first_s = now_s
        self.last_s = now_s
        self._count += 1

    @property
    def interrupted(self) -> bool:
        """Whether the messages have stopped, or have only just resumed."""
        now_s = time.monotonic()
        return self._is_overdue(now_s) or now_s < self._resumed_s + _RESTART_S

    def _is_overdue(self, now_s: float) -> bool:
        if self._count < 2:
            return False
        period_s = (self.last_s - self._first_s) / (self._count - 1)
        return now_s - self.last_s > max(_RESTART_S, _RESTART_PERIODS * period_s)


class _SensorSubscription:
    """Subscribes to one sensor, but only while it is clear which publisher is that sensor."""

    def __init__(self, node: Node, choice: TopicChoice, type_name: str, queue: deque[Any]) -> None:
        self.choice = choice
        self._node, self._type_name, self._queue = node, type_name, queue
        self._publication: _Publication | None = None
        self._subscription: Any = None
        self._matched_count = 0  # of publishers, when the graph was last read
        self._accepted_gid: bytes | None = None  # the id of the publisher that was last accepted
        self._replaced_s: dict[bytes, float] = {}  # by id: when a restart replaced that publisher
        self._arrivals = _ArrivalTimes()
        self._refusal = ""  # why the topic is refused, if it is

    @property
    def is_silent(self) -> bool:
        return time.monotonic() - self._arrivals.last_s >= _SILENCE_S

    def follow_publisher(self) -> None:
        """Subscribe to match the topic's one publisher, or unsubscribe if it is ambiguous."""
        self._matched_count = self._subscription.get_publisher_count() if self._subscription else 0
        if self.choice.fallback and self._find_publishers(self.choice.preferred):
            self.choice.drop_fallback()
            self.unsubscribe()
        self._refusal = ""
        if self.choice.is_discovering:
            return
        found = self._find_publishers(self.choice.name)
        if not found:
            return
        topic, type_name, publishers = found
        live = self._live_publishers({bytes(each.endpoint_gid): each for each in publishers})
        if not live:
            return
        self._refusal = self._reason_to_refuse(live)
        if self._refusal:
            self.unsubscribe()
            return
        self._accepted_gid, publisher = live.popitem()
        best_effort = publisher.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
        publication = _Publication(topic, type_name, best_effort)
        if publication != self._publication:
            self._subscribe(publication)

    def has_one_publisher(self) -> bool:
        """Return whether the topic's messages may be used.

        A publisher that has just appeared is checked here, before its first message is used.
        """
        if self._subscription and self._subscription.get_publisher_count() != self._matched_count:
            self.follow_publisher()
        return self._subscription is not None

    def unsubscribe(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._publication = self._subscription = None
        self._arrivals = _ArrivalTimes()

    def waiting_for(self, topics_in_use: set[str]) -> str:
        """Describe the messages that are missing and, where the graph shows it, the reason."""
        text = f"{_TYPES[self._type_name].contents} on {self.choice.name}"
        if self._refusal:
            return f"{text}, {self._refusal}"
        if self.choice.fallback:
            text += f" or {self.choice.preferred}"
        return text + self._hint(topics_in_use)

    def _find_publishers(self, topic: str) -> tuple[str, str, list[Any]] | None:
        """Return the name and type under which `topic` is published, and its publishers."""
        options = [(topic, self._type_name)]
        if self._type_name == messages.IMAGE:
            options.append((topic, messages.COMPRESSED_IMAGE))
            options.append((f"{topic}/compressed", messages.COMPRESSED_IMAGE))
        for name, type_name in options:
            endpoints = self._node.get_publishers_info_by_topic(name)
            if publishers := [each for each in endpoints if each.topic_type == type_name]:
                return name, type_name, publishers
        return None

    def _live_publishers(self, publishers: dict[bytes, Any]) -> dict[bytes, Any]:
        """Leave out the publishers that a restarted driver has left behind.

        A publisher counts as left behind if it fell silent before another appeared. If it
        outlasts its DDS lease, then it was alive after all.
        """
        now_s = time.monotonic()
        self._replaced_s = {
            gid: at_s for gid, at_s in self._replaced_s.items() if gid in publishers
        }
        newcomers = publishers.keys() - self._replaced_s.keys() - {self._accepted_gid}
        if newcomers and self._accepted_gid in publishers and self._arrivals.interrupted:
            self._replaced_s.setdefault(self._accepted_gid, now_s)
        dead = {gid for gid, at_s in self._replaced_s.items() if now_s < at_s + _LEASE_S}
        return {gid: each for gid, each in publishers.items() if gid not in dead}

    def _reason_to_refuse(self, live: dict[bytes, Any]) -> str:
        """Say why these publishers may not be this robot's sensor, or return empty text."""
        if len(live) > 1:
            nodes = sorted(f"{p.node_namespace.rstrip('/')}/{p.node_name}" for p in live.values())
            return (
                f"which is refused while it has {len(live)} publishers ({', '.join(nodes)}): "
                f"stop all but one, or {_NAMESPACE_ADVICE}"
            )
        if self._accepted_gid not in live and (others := self.choice.other_claimants()):
            return (
                f"which is refused as it may be the sensor of {', '.join(others)}: "
                f"{_NAMESPACE_ADVICE}, so that this one publishes {self.choice.preferred}"
            )
        return ""

    def _hint(self, topics_in_use: set[str]) -> str:
        """Say if the topic has another type or no publisher, and suggest topics that would fit."""
        if self._find_publishers(self.choice.name):
            return ""
        if publishers := self._node.get_publishers_info_by_topic(self.choice.name):
            return f", which carries {publishers[0].topic_type}"
        contents = _TYPES[self._type_name].contents
        fitting_types = {name for name, each in _TYPES.items() if each.contents == contents}
        others = [
            name
            for name, types in self._node.get_topic_names_and_types()
            if types[0] in fitting_types and name not in topics_in_use
        ]
        if not others:
            return ", which has no publisher"
        return f", which has no publisher (others: {', '.join(others[:_MAX_SUGGESTED_TOPICS])})"

    def _subscribe(self, publication: _Publication) -> None:
        """Subscribe with the publisher's own reliability.

        A best-effort subscription would match any publisher, but it loses large images.
        """
        self.unsubscribe()
        message_type = _TYPES[publication.type_name]
        qos = QoSProfile(depth=message_type.queue_depth, reliability=ReliabilityPolicy.RELIABLE)
        if publication.best_effort:
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        self._publication = publication
        self._matched_count = 0
        self._subscription = self._node.create_subscription(
            message_type.message_class, publication.topic, self._on_message, qos
        )

    def _on_message(self, message: Any) -> None:
        self._arrivals.add()
        self._queue.append((self, message))
