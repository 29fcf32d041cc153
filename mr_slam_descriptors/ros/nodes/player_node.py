"""The player: replays a recording as a robot's camera and IMU topics."""

import logging
import math
import time
from pathlib import Path

from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from rclpy.publisher import Publisher
from sensor_msgs.msg import CameraInfo, Image, Imu
from std_msgs.msg import Empty

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.recordings.messages import camera_info_topic
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.ros.launch.euroc import check_rate
from mr_slam_descriptors.ros.nodes.host import Host
from mr_slam_descriptors.ros.topics import conversions, names, transport
from mr_slam_descriptors.sensors.measurements import (
    MAX_PAUSE_NS,
    Frame,
    ImuSample,
    Measurement,
    Playtime,
)

_DELIVERY_S = 3

_log = logging.getLogger("mr_slam.player")


def run(host: Host) -> None:
    PlayerNode(host).run()


class PlayerNode:
    def __init__(self, host: Host) -> None:
        self._host, node = host, host.node
        if not (path := host.parameter("recording", "")):
            raise InputError("no recording was given: add -p recording:=PATH")
        self._rate = check_rate(host.parameter("rate", 1.0))
        self._recording = open_recording(Path(path).expanduser(), host.settings())
        rig = self._recording.calibration.rig
        self._cameras = [
            node.create_publisher(Image, name, transport.IMAGE_DEPTH)
            for name in names.IMAGES[: len(rig.cameras)]
        ]
        self._infos = [
            (
                node.create_publisher(CameraInfo, camera_info_topic(name), 1),
                conversions.camera_info_message(camera),
            )
            for name, camera in zip(names.IMAGES, rig.cameras, strict=False)
        ]
        kind, name = (Imu, names.IMU) if rig.has_imu else (Odometry, names.PLAYED_ODOMETRY)
        self._samples = node.create_publisher(kind, name, transport.SAMPLE_DEPTH)
        self._robot = node.get_namespace().rpartition("/")[2]
        self._end = node.create_publisher(Empty, names.END, 1)

    def run(self) -> None:
        sensors = [*self._cameras, self._samples]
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
            for publisher, info in self._infos:
                publisher.publish(info)
            self._host.spin()

    def _play(self) -> None:
        start_s, playtime, faults = time.monotonic(), Playtime(MAX_PAUSE_NS), Faults(_log)
        for measurement in self._recording.read(faults):
            playtime.advance(measurement.stamp_ns)
            due_s = start_s + playtime.elapsed_ns * 1e-9 / self._rate
            if self._host.stop.wait(due_s - time.monotonic()):
                return
            self._publish(measurement)
        for fault, count in faults.counts.items():
            _log.warning("%s in all: %d", fault.replace("_", " "), count)

    def _publish(self, measurement: Measurement) -> None:
        if isinstance(measurement, Frame):
            for camera, image in enumerate(measurement.images):
                frame_id = f"{self._robot}/cam{camera}"
                message = conversions.image_message(measurement.stamp_ns, image, frame_id)
                self._cameras[camera].publish(message)
        elif isinstance(measurement, ImuSample):
            self._samples.publish(conversions.imu_message(measurement, f"{self._robot}/imu"))
        else:
            frames = names.frames(self._robot)
            self._samples.publish(conversions.odometry_message(measurement, *frames))
