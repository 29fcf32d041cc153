"""A robot's camera and IMU topics, as a stream of measurements."""

import logging
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image, Imu

from mr_slam_descriptors.recordings.calibration import Calibration
from mr_slam_descriptors.recordings.messages import FrameAssembler, imu_sample, stamp_ns
from mr_slam_descriptors.ros import topics
from mr_slam_descriptors.ros.conversions import grey_image
from mr_slam_descriptors.sensors import Frame, ImuSample

_log = logging.getLogger("mr_slam.sensors")


class SensorTopics:
    def __init__(self, node: Node, calibration: Calibration) -> None:
        self._node, self._calibration = node, calibration
        self._images = [
            node.resolve_topic_name(name) for name in topics.IMAGES[: len(calibration.rig.cameras)]
        ]
        self._imu = node.resolve_topic_name(topics.IMU)
        self._unsubscribed = {*self._images, self._imu}
        self._silent = set(self._unsubscribed)
        self._inbox: deque[tuple[str, Any]] = deque()
        self._assembler = FrameAssembler(len(self._images))

    def subscribe(self) -> None:
        """Subscribe where a publisher has appeared, as reliably as it allows.

        Best effort would match any publisher, but loses large images.
        """
        for topic in sorted(self._unsubscribed):
            offers = {
                p.qos_profile.reliability for p in self._node.get_publishers_info_by_topic(topic)
            }
            if not offers:
                continue
            lossy = ReliabilityPolicy.BEST_EFFORT in offers
            reliability = ReliabilityPolicy.BEST_EFFORT if lossy else ReliabilityPolicy.RELIABLE
            kind, depth = (
                (Imu, topics.IMU_DEPTH) if topic == self._imu else (Image, topics.IMAGE_DEPTH)
            )
            qos = QoSProfile(depth=depth, reliability=reliability)
            self._node.create_subscription(kind, topic, partial(self._queue, topic), qos)
            self._unsubscribed.remove(topic)

    def report_silence(self) -> None:
        """Name the topics that have had no message since the last call."""
        if self._silent:
            _log.warning("waiting for messages on %s", ", ".join(sorted(self._silent)))
        self._silent = {*self._images, self._imu}

    def take(self) -> Iterator[ImuSample | Frame]:
        while self._inbox:
            topic, message = self._inbox.popleft()
            self._silent.discard(topic)
            if topic == self._imu:
                yield imu_sample(message)
                continue
            camera = self._images.index(topic)
            self._calibration.check_size(camera, (message.width, message.height), topic)
            yield from self._assembler.add(camera, stamp_ns(message), grey_image(message, topic))

    def _queue(self, topic: str, message: Any) -> None:
        self._inbox.append((topic, message))
