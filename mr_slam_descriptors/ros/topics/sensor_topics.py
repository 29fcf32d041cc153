"""Turns a robot's camera topics, and its IMU or odometry topic, into a stream of measurements."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.numerics.stage_timer import StageTimer
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.recordings import messages
from mr_slam_descriptors.recordings.calibration import Calibration, build_calibration
from mr_slam_descriptors.recordings.frames import FrameAssembler
from mr_slam_descriptors.recordings.rig_files import RigFiles
from mr_slam_descriptors.ros.nodes.runner import NodeRunner
from mr_slam_descriptors.ros.nodes.status import Status, StatusReporter
from mr_slam_descriptors.ros.topics import names
from mr_slam_descriptors.ros.topics.images import grey_image
from mr_slam_descriptors.ros.topics.subscriptions import Subscriptions
from mr_slam_descriptors.ros.topics.topic_choice import TopicChoice
from mr_slam_descriptors.sensors.measurements import Measurement
from mr_slam_descriptors.settings import RobotSettings


class SensorChoice:
    """Chooses the topic of each of a robot's sensors, and completes their calibration.

    A remapping comes first, then the calibration's `rostopic`, and then the default name. An
    absolute `rostopic` is first sought inside the robot's namespace.
    """

    def __init__(self, runner: NodeRunner, settings: RobotSettings) -> None:
        if not settings.calibration:
            raise InputError("no calibration was given: add calibration:=PATH")
        self._runner = runner
        self._use_rostopics = runner.parameter("use_rostopics", True)
        files = RigFiles.read(settings.calibration_path, settings.mono)
        self.images = list(map(self._choose, names.IMAGES, files.image_topics))
        # The samples are the IMU's, or else the poses of the robot's own odometry.
        if settings.odometry:
            self.samples, self.sample_type = self._choose(settings.odometry, ""), messages.ODOMETRY
        else:
            self.samples, self.sample_type = self._choose(names.IMU, files.imu_topic), messages.IMU
        topics = [choice.name for choice in (*self.images, self.samples)]
        if len(set(topics)) < len(topics):
            raise InputError(f"two sensors share a topic: {', '.join(topics)}")
        # Either the calibration's topic or the chosen one may say that the images are rectified.
        rectified = tuple(
            stated or messages.is_rectified(choice.name)
            for stated, choice in zip(files.rectified, self.images, strict=True)
        )
        self._files = replace(files, rectified=rectified)

    def wait_for_calibration(self, reporter: StatusReporter) -> Calibration | None:
        """Return the calibration, once each camera that lacks intrinsics has sent `camera_info`.

        Return None if the node is stopped meanwhile.
        """
        files = self._files
        for camera in files.lacking_intrinsics:
            topic = self._choose_camera_info(self.images[camera])
            camera_info = self._wait_for_camera_info(topic, reporter)
            if camera_info is None:
                return None
            files = files.with_camera_info(camera, camera_info, topic.name)
        return build_calibration(files, with_imu=self.sample_type == messages.IMU)

    def _wait_for_camera_info(self, topic: TopicChoice, reporter: StatusReporter) -> Any:
        """Return the first message on a topic, or None if the node is stopped meanwhile."""
        subscriptions = Subscriptions(self._runner.node, {topic: messages.CAMERA_INFO})
        with reporter.reporting(lambda: Status(subscriptions.waiting_for())):
            while not self._runner.stop.is_set():
                subscriptions.follow_publishers()
                self._runner.spin_once()
                for _, message in subscriptions.take():
                    subscriptions.close()
                    return message
        return None

    def _choose(self, default: str, rostopic: str) -> TopicChoice:
        """Choose one sensor's topic. `rostopic` is empty if the calibration states none."""
        node = self._runner.node
        source = f"the topic {rostopic or default}"
        with as_input_error(source, InvalidTopicNameException, RuntimeError):
            if not (rostopic and self._use_rostopics) or self._is_remapped(default):
                return TopicChoice(node, node.resolve_topic_name(default))
            topic = node.resolve_topic_name(rostopic)
            if self._is_remapped(rostopic) or topic.startswith(f"{node.get_namespace()}/"):
                return TopicChoice(node, topic)
            in_namespace = node.resolve_topic_name(topic.removeprefix("/"))
            return TopicChoice(node, in_namespace, fallback=topic)

    def _choose_camera_info(self, images: TopicChoice) -> TopicChoice:
        """Choose the `camera_info` topic beside the images. It is this robot's only if they are."""
        node, topic = self._runner.node, messages.camera_info_topic(images.name)
        if not images.fallback or self._is_remapped(topic):
            return TopicChoice(node, node.resolve_topic_name(topic))
        preferred = node.resolve_topic_name(messages.camera_info_topic(images.preferred))
        return TopicChoice(node, preferred, fallback=topic, claimed=images.fallback)

    def _is_remapped(self, topic: str) -> bool:
        resolve = self._runner.node.resolve_topic_name
        return resolve(topic) != resolve(topic, only_expand=True)


class SensorTopics(Subscriptions):
    """Subscribes to a robot's sensors, and converts their messages to measurements."""

    def __init__(
        self, node: Node, choice: SensorChoice, calibration: Calibration, faults: Faults
    ) -> None:
        self._types = dict.fromkeys(choice.images, messages.IMAGE)
        self._types[choice.samples] = choice.sample_type
        super().__init__(node, self._types)
        self.odom_frame: str | None = None  # the frame id of the robot's own odometry
        self.assembler = FrameAssembler(calibration, faults)
        self._image_topics = choice.images

    def measurements(self, stages: StageTimer) -> Iterator[Measurement]:
        """Yield the measurements that have arrived since the last call."""
        for topic, message in self.take():
            if self._types[topic] == messages.IMU:
                yield messages.imu_sample(message)
            elif self._types[topic] == messages.ODOMETRY:
                self.odom_frame = message.header.frame_id
                yield messages.pose_sample(message)
            else:
                camera, stamp_ns = self._image_topics.index(topic), messages.stamp_ns(message)
                decode = partial(grey_image, message, topic.name)
                with stages("images"):
                    frames = self.assembler.add(camera, stamp_ns, topic.name, decode)
                yield from frames
