"""The player node, which replays a recording as a robot's camera and IMU topics."""

import logging
import math
import time
from dataclasses import replace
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
from mr_slam_descriptors.ros.nodes.runner import NodeRunner
from mr_slam_descriptors.ros.topics import conversions, names, transport
from mr_slam_descriptors.ros.topics.images import image_message
from mr_slam_descriptors.sensors.measurements import (
    MAX_PAUSE_NS,
    Frame,
    ImuSample,
    Measurement,
    Playtime,
)

# The longest wait for DDS to deliver the last messages, so that a dead subscriber cannot hang us.
_DELIVERY_TIMEOUT_S = 3
_LOG_PERIOD_S = 5.0  # longer than DDS discovery, so that a normal start logs nothing

_log = logging.getLogger("mr_slam.player")


def run(runner: NodeRunner) -> None:
    PlayerNode(runner).run()


class PlayerNode:
    """Publishes the measurements of a recording at the pace of their stamps."""

    def __init__(self, runner: NodeRunner) -> None:
        self._runner, node = runner, runner.node
        path = runner.parameter("recording", "")
        if not path:
            raise InputError("no recording was given: add -p recording:=PATH")
        self._rate = check_rate(runner.parameter("rate", 1.0))
        settings = runner.settings()
        if runner.parameter("override_calibration", False):
            settings = replace(settings, override_calibration=True)
        self._recording = open_recording(Path(path).expanduser(), settings)
        rig = self._recording.calibration.rig
        self._cameras = [
            node.create_publisher(Image, name, transport.IMAGE_DEPTH)
            for name in names.IMAGES[: len(rig.cameras)]
        ]
        self._camera_infos = [
            (
                node.create_publisher(CameraInfo, camera_info_topic(name), 1),
                conversions.camera_info_message(camera),
            )
            for name, camera in zip(names.IMAGES, rig.cameras, strict=False)
        ]
        sample_type, topic = (Imu, names.IMU) if rig.has_imu else (Odometry, names.PLAYED_ODOMETRY)
        self._samples = node.create_publisher(sample_type, topic, transport.SAMPLE_DEPTH)
        self._robot = names.robot_name(node.get_namespace())
        self._end = node.create_publisher(Empty, names.END, 1)

    def run(self) -> None:
        """Wait for subscribers, play the recording, and announce its end."""
        sensors = [*self._cameras, self._samples]
        self._wait_for_subscribers(sensors)
        self._play()
        if not self._runner.stop.is_set():
            for publisher in sensors:
                publisher.wait_for_all_acked(Duration(seconds=_DELIVERY_TIMEOUT_S))
            self._wait_for_subscribers([self._end], _DELIVERY_TIMEOUT_S)
            self._end.publish(Empty())
            self._end.wait_for_all_acked(Duration(seconds=_DELIVERY_TIMEOUT_S))

    def _wait_for_subscribers(
        self, publishers: list[Publisher], timeout_s: float = math.inf
    ) -> None:
        """Wait until each publisher has a subscriber, and publish `camera_info` meanwhile.

        A robot that lacks intrinsics subscribes to the images only once it has `camera_info`.
        """

        def unmatched_topics() -> list[str]:
            return [each.topic_name for each in publishers if not each.get_subscription_count()]

        def log_unmatched() -> None:
            if topics := unmatched_topics():
                _log.info("waiting for a subscriber to %s", ", ".join(topics))

        deadline_s = time.monotonic() + timeout_s
        with self._runner.timer(_LOG_PERIOD_S, log_unmatched):
            while unmatched_topics():
                if self._runner.stop.is_set() or time.monotonic() > deadline_s:
                    return
                for publisher, camera_info in self._camera_infos:
                    publisher.publish(camera_info)
                self._runner.spin_once()

    def _play(self) -> None:
        start_s = time.monotonic()
        playtime, faults = Playtime(MAX_PAUSE_NS), Faults(_log)
        for measurement in self._recording.read(faults):
            playtime.advance(measurement.stamp_ns)
            due_s = start_s + playtime.elapsed_ns * 1e-9 / self._rate
            if self._runner.stop.wait(due_s - time.monotonic()):
                return
            self._publish(measurement)
        for fault, count in faults.counts.items():
            _log.warning("%s in all: %d", fault.replace("_", " "), count)

    def _publish(self, measurement: Measurement) -> None:
        if isinstance(measurement, Frame):
            for camera, image in enumerate(measurement.images):
                frame_id = f"{self._robot}/cam{camera}"
                message = image_message(measurement.stamp_ns, image, frame_id)
                self._cameras[camera].publish(message)
        elif isinstance(measurement, ImuSample):
            self._samples.publish(conversions.imu_message(measurement, f"{self._robot}/imu"))
        else:
            frames = names.frames(self._robot)
            self._samples.publish(conversions.odometry_message(measurement, *frames))
