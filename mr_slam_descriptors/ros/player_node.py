"""The player: replays a recording as a robot's camera and IMU topics."""

import logging
import math
import time
from pathlib import Path

from rclpy.duration import Duration
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image, Imu
from std_msgs.msg import Empty

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.recording import open_recording, timed
from mr_slam_descriptors.ros import conversions, topics
from mr_slam_descriptors.ros.host import Host
from mr_slam_descriptors.ros.plan import check_rate
from mr_slam_descriptors.sensors import Frame

_DELIVERY_S = 3

_log = logging.getLogger("mr_slam.player")


class PlayerNode:
    def __init__(self, host: Host) -> None:
        self._host, node = host, host.node
        if not (path := host.parameter("recording", "")):
            raise InputError("no recording was given: add -p recording:=PATH")
        self._rate = check_rate(host.parameter("rate", 1.0))
        self._recording = open_recording(Path(path).expanduser(), host.settings())
        self._cameras = [
            node.create_publisher(Image, name, topics.IMAGE_DEPTH)
            for name in topics.IMAGES[: len(self._recording.calibration.rig.cameras)]
        ]
        self._imu = node.create_publisher(Imu, topics.IMU, topics.IMU_DEPTH)
        self._end = node.create_publisher(Empty, topics.END, 1)

    def run(self) -> None:
        sensors = [*self._cameras, self._imu]
        self._await_subscribers(sensors)
        self._play()
        if not self._host.stop.is_set():
            for publisher in sensors:
                publisher.wait_for_all_acked(Duration(seconds=_DELIVERY_S))
            self._await_subscribers([self._end], _DELIVERY_S)
            self._end.publish(Empty())
            self._end.wait_for_all_acked(Duration(seconds=_DELIVERY_S))

    def _await_subscribers(self, publishers: list[Publisher], patience_s: float = math.inf) -> None:
        deadline_s = time.monotonic() + patience_s
        while unheard := [p.topic_name for p in publishers if not p.get_subscription_count()]:
            if self._host.stop.is_set() or time.monotonic() > deadline_s:
                return
            if self._host.every(5.0, "report"):
                _log.info("waiting for a subscriber to %s", ", ".join(unheard))
            self._host.spin()

    def _play(self) -> None:
        prefix = f"{self._host.node.get_namespace()}/".lstrip("/")
        start_s = time.monotonic()
        for played_ns, measurement in timed(self._recording):
            due_s = start_s + played_ns * 1e-9 / self._rate
            if self._host.stop.wait(due_s - time.monotonic()):
                return
            if not isinstance(measurement, Frame):
                self._imu.publish(conversions.imu_message(measurement, f"{prefix}imu"))
                continue
            for camera, image in enumerate(measurement.images):
                message = conversions.image_message(
                    measurement.stamp_ns, image, f"{prefix}cam{camera}"
                )
                self._cameras[camera].publish(message)
