"""Subscriptions that follow one publisher each: in type, and in reliability."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu

from mr_slam_descriptors.recordings import messages
from mr_slam_descriptors.ros.topics import transport
from mr_slam_descriptors.ros.topics.topic_choice import TopicChoice

# By type: its class, what users call it, and the depth of its queue.
_KINDS = {
    messages.IMAGE: (Image, "images", transport.IMAGE_DEPTH),
    messages.COMPRESSED_IMAGE: (CompressedImage, "images", transport.IMAGE_DEPTH),
    messages.IMU: (Imu, "IMU samples", transport.SAMPLE_DEPTH),
    messages.ODOMETRY: (Odometry, "odometry", transport.SAMPLE_DEPTH),
    messages.CAMERA_INFO: (CameraInfo, "the intrinsics", 1),
}
_SILENCE_S = 2.0
# A driver that restarts is silent for at least this long, and for this many of its periods.
_RESTART_S, _RESTART_PERIODS = 0.3, 3
_LINGER_S = 30.0  # DDS lists a killed publisher until its lease ends: 20 s in Fast DDS
_ADVICE = "start each robot's drivers in that robot's namespace"


@dataclass(frozen=True)
class _Offer:
    topic: str
    kind: str
    lossy: bool


class Subscriptions:
    def __init__(self, node: Node, kinds: Mapping[TopicChoice, str]) -> None:
        """`kinds` gives each topic's type. Images may come compressed instead."""
        self._inbox: deque[tuple[_Follower, Any]] = deque()
        self._followers = [_Follower(node, *each, self._inbox) for each in kinds.items()]

    def follow(self) -> None:
        for follower in self._followers:
            follower.follow()

    def take(self) -> Iterator[tuple[TopicChoice, Any]]:
        while self._inbox:
            follower, message = self._inbox.popleft()
            if follower.has_one_source():
                yield follower.choice, message

    def waiting_for(self) -> list[str]:
        taken = {each.choice.name for each in self._followers}
        return [each.waiting_for(taken) for each in self._followers if each.is_waiting]

    def close(self) -> None:
        for follower in self._followers:
            follower.unsubscribe()


class _Arrivals:
    """When a subscription's messages have come."""

    def __init__(self) -> None:
        self.last_s = self._first_s = self._resumed_s = -math.inf
        self._count = 0

    def add(self) -> None:
        now_s = time.monotonic()
        if self._is_overdue(now_s):
            self._resumed_s = now_s
        if not self._count:
            self._first_s = now_s
        self.last_s, self._count = now_s, self._count + 1

    @property
    def stopped(self) -> bool:
        """Whether they have stopped, or have only just resumed."""
        now_s = time.monotonic()
        return self._is_overdue(now_s) or now_s < self._resumed_s + _RESTART_S

    def _is_overdue(self, now_s: float) -> bool:
        if self._count < 2:
            return False
        period_s = (self.last_s - self._first_s) / (self._count - 1)
        return now_s - self.last_s > max(_RESTART_S, _RESTART_PERIODS * period_s)


class _Follower:
    """Subscribes to one sensor, but only while it is clear which publisher is that sensor."""

    def __init__(self, node: Node, choice: TopicChoice, kind: str, inbox: deque[Any]) -> None:
        self.choice = choice
        self._node, self._kind, self._inbox = node, kind, inbox
        self._offer: _Offer | None = None
        self._subscription: Any = None
        self._matched = 0  # publishers, when the graph was last read
        self._source: bytes | None = None  # the id of the publisher that was last accepted
        self._replaced_s: dict[bytes, float] = {}  # when each earlier one gave way to a restart
        self._arrivals, self._refusal = _Arrivals(), ""

    @property
    def is_waiting(self) -> bool:
        return time.monotonic() - self._arrivals.last_s >= _SILENCE_S

    def follow(self) -> None:
        self._matched = self._subscription.get_publisher_count() if self._subscription else 0
        if self.choice.fallback and self._find(self.choice.preferred):
            self.choice.drop_fallback()
            self.unsubscribe()
        self._refusal = ""
        if self.choice.is_discovering or not (found := self._find(self.choice.name)):
            return
        topic, kind, publishers = found
        live = self._live({bytes(each.endpoint_gid): each for each in publishers})
        if not live:
            return
        self._refusal = self._reason_to_refuse(live)
        if self._refusal:
            self.unsubscribe()
            return
        ((self._source, publisher),) = live.items()
        lossy = publisher.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
        if (offer := _Offer(topic, kind, lossy)) != self._offer:
            self._subscribe(offer)

    def has_one_source(self) -> bool:
        """Whether a message may be used. A new publisher is judged before its first message is."""
        if self._subscription and self._subscription.get_publisher_count() != self._matched:
            self.follow()
        return self._subscription is not None

    def unsubscribe(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._offer, self._subscription, self._arrivals = None, None, _Arrivals()

    def waiting_for(self, taken: set[str]) -> str:
        choice, wanted = self.choice, _KINDS[self._kind][1]
        if self._refusal:
            return f"{wanted} on {choice.name}, {self._refusal}"
        either = f" or {choice.preferred}" if choice.fallback else ""
        return f"{wanted} on {choice.name}{either}{self._hint(taken)}"

    def _find(self, topic: str) -> tuple[str, str, list[Any]] | None:
        """Return the name and type under which `topic` is published, and its publishers."""
        options = [(topic, self._kind)]
        if self._kind == messages.IMAGE:
            options += [
                (each, messages.COMPRESSED_IMAGE) for each in (topic, f"{topic}/compressed")
            ]
        for name, kind in options:
            listed = self._node.get_publishers_info_by_topic(name)
            if publishers := [each for each in listed if each.topic_type == kind]:
                return name, kind, publishers
        return None

    def _live(self, publishers: dict[bytes, Any]) -> dict[bytes, Any]:
        """Leave out the publishers that a restarted driver has left behind.

        A publisher counts as such if it fell silent before another came. If it outlasts its
        lease, then it was alive after all.
        """
        now_s = time.monotonic()
        self._replaced_s = {
            key: at_s for key, at_s in self._replaced_s.items() if key in publishers
        }
        others = publishers.keys() - self._replaced_s.keys() - {self._source}
        if others and self._source in publishers and self._arrivals.stopped:
            self._replaced_s.setdefault(self._source, now_s)
        dead = {key for key, at_s in self._replaced_s.items() if now_s < at_s + _LINGER_S}
        return {key: each for key, each in publishers.items() if key not in dead}

    def _reason_to_refuse(self, live: dict[bytes, Any]) -> str:
        if len(live) > 1:
            nodes = sorted(f"{p.node_namespace.rstrip('/')}/{p.node_name}" for p in live.values())
            return (
                f"which is refused while it has {len(live)} publishers ({', '.join(nodes)}): "
                f"stop all but one, or {_ADVICE}"
            )
        if self._source not in live and (rivals := self.choice.rivals()):
            return (
                f"which is refused as it may be the sensor of {', '.join(rivals)}: {_ADVICE}, "
                f"so that this one publishes {self.choice.preferred}"
            )
        return ""

    def _hint(self, taken: set[str]) -> str:
        if self._find(self.choice.name):
            return ""
        if publishers := self._node.get_publishers_info_by_topic(self.choice.name):
            return f", which carries {publishers[0].topic_type}"
        wanted = _KINDS[self._kind][1]
        others = [
            name
            for name, kinds in self._node.get_topic_names_and_types()
            if kinds[0] in _KINDS and _KINDS[kinds[0]][1] == wanted and name not in taken
        ]
        return ", which has no publisher" + f" (others: {', '.join(others[:5])})" * bool(others)

    def _subscribe(self, offer: _Offer) -> None:
        """Best effort would match any publisher, but loses large images."""
        self.unsubscribe()
        kind, _, depth = _KINDS[offer.kind]
        reliability = ReliabilityPolicy.BEST_EFFORT if offer.lossy else ReliabilityPolicy.RELIABLE
        qos = QoSProfile(depth=depth, reliability=reliability)
        self._offer, self._matched = offer, 0
        self._subscription = self._node.create_subscription(kind, offer.topic, self._queue, qos)

    def _queue(self, message: Any) -> None:
        self._arrivals.add()
        self._inbox.append((self, message))
