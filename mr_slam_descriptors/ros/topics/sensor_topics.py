"""A robot's camera topics, and its IMU's or its own odometry's, as a stream of measurements."""

from collections.abc import Iterator
from functools import partial

from rclpy.exceptions import InvalidTopicNameException

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.numerics.stage_timer import StageTimer
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.recordings import messages
from mr_slam_descriptors.recordings.calibration import Calibration, calibrate
from mr_slam_descriptors.recordings.frames import FrameAssembler
from mr_slam_descriptors.recordings.rig_files import RigFiles
from mr_slam_descriptors.ros.nodes.host import Host
from mr_slam_descriptors.ros.nodes.status import Status
from mr_slam_descriptors.ros.topics import names
from mr_slam_descriptors.ros.topics.subscriptions import Subscriptions
from mr_slam_descriptors.ros.topics.topic_choice import TopicChoice
from mr_slam_descriptors.sensors.measurements import Measurement
from mr_slam_descriptors.settings import Settings


class SensorChoice:
    """Each topic is where it is remapped to, or else the calibration's, or else the usual one.

    An absolute topic of the calibration is first sought inside the robot's namespace.
    """

    def __init__(self, host: Host, settings: Settings) -> None:
        if not settings.calibration:
            raise InputError("no calibration was given: add calibration:=PATH")
        self._host, self._use_stated = host, host.parameter("use_rostopics", True)
        files = RigFiles.read(settings.calibration_choice[0], settings.mono)
        self.images = list(map(self._choose, names.IMAGES, files.image_topics))
        self.samples = self._choose(names.IMU, files.imu_topic), messages.IMU
        if settings.odometry:
            self.samples = self._choose(settings.odometry, ""), messages.ODOMETRY
        topics = [each.name for each in (*self.images, self.samples[0])]
        if len(set(topics)) < len(topics):
            raise InputError(f"two sensors share a topic: {', '.join(topics)}")
        # Either name may say that the images are rectified.
        pairs = zip(files.image_topics, self.images, strict=True)
        self._files = files.on_topics([f"{stated} {chosen.name}" for stated, chosen in pairs])

    def calibration(self, status: Status) -> Calibration | None:
        """Waits for the `camera_info` that it lacks. None if the node is stopped meanwhile."""
        host, files = self._host, self._files
        for camera in files.lacking_intrinsics:
            topic = self._choose_info(self.images[camera])
            infos = Subscriptions(host.node, {topic: messages.CAMERA_INFO})
            while not (heard := next(infos.take(), None)):
                if host.stop.is_set():
                    return None
                infos.follow()
                host.spin()
                if status.due:
                    status.report(infos.waiting_for(), {})
            infos.close()
            files = files.with_camera_info(camera, heard[1], topic.name)
        return calibrate(files, with_imu=self.samples[1] == messages.IMU)

    def _choose(self, usual: str, stated: str) -> TopicChoice:
        node = self._host.node
        with as_input_error(
            f"the topic {stated or usual}", InvalidTopicNameException, RuntimeError
        ):
            if not (stated and self._use_stated) or self._is_remapped(usual):
                return TopicChoice(node, node.resolve_topic_name(usual))
            topic = node.resolve_topic_name(stated)
            if self._is_remapped(stated) or topic.startswith(f"{node.get_namespace()}/"):
                return TopicChoice(node, topic)
            return TopicChoice(node, node.resolve_topic_name(topic[1:]), fallback=topic)

    def _choose_info(self, images: TopicChoice) -> TopicChoice:
        """The `camera_info` is beside the images, and is this robot's only if they are."""
        node, topic = self._host.node, messages.camera_info_topic(images.name)
        if not images.fallback or self._is_remapped(topic):
            return TopicChoice(node, node.resolve_topic_name(topic))
        preferred = node.resolve_topic_name(messages.camera_info_topic(images.preferred))
        return TopicChoice(node, preferred, fallback=topic, claimed=images.fallback)

    def _is_remapped(self, topic: str) -> bool:
        resolve = self._host.node.resolve_topic_name
        return resolve(topic) != resolve(topic, only_expand=True)


class SensorTopics(Subscriptions):
    def __init__(
        self, host: Host, choice: SensorChoice, calibration: Calibration, faults: Faults
    ) -> None:
        self._kinds = dict.fromkeys(choice.images, messages.IMAGE) | dict([choice.samples])
        super().__init__(host.node, self._kinds)
        self.odom_frame: str | None = None  # that of the robot's own odometry
        self.assembler = FrameAssembler(calibration, faults)
        self._images = choice.images

    def measurements(self, stages: StageTimer) -> Iterator[Measurement]:
        for topic, message in self.take():
            if self._kinds[topic] == messages.IMU:
                yield messages.imu_sample(message)
            elif self._kinds[topic] == messages.ODOMETRY:
                self.odom_frame = message.header.frame_id
                yield messages.pose_sample(message)
            else:
                camera, stamp_ns = self._images.index(topic), messages.stamp_ns(message)
                decode = partial(messages.grey_image, message, topic.name)
                with stages("images"):
                    frames = self.assembler.add(camera, stamp_ns, topic.name, decode)
                yield from frames
