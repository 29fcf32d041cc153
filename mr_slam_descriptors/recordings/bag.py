"""ROS 1 bags laid out as EuRoC's: raw grey images and an IMU."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.rosbag1 import ReaderError
from rosbags.serde import SerdeError

from mr_slam_descriptors.errors import InputError, blaming
from mr_slam_descriptors.recordings import messages
from mr_slam_descriptors.recordings.calibration import Calibration
from mr_slam_descriptors.sensors import Frame, ImuSample

_IMAGE, _IMU = "sensor_msgs/msg/Image", "sensor_msgs/msg/Imu"
_DAMAGE = (AnyReaderError, ReaderError, SerdeError, RuntimeError)  # the last is LZ4's


class Bag:
    def __init__(self, path: Path, calibration: Calibration) -> None:
        self._path = path
        with self._open() as reader:
            topics = reader.topics
        images = [name for name, info in topics.items() if info.msgtype == _IMAGE]
        cameras = calibration.image_topics[: max(len(images), 1)]  # one topic is a mono robot
        for topic, kind in [
            *((camera, _IMAGE) for camera in cameras),
            (calibration.imu_topic, _IMU),
        ]:
            if topic not in topics or topics[topic].msgtype != kind:
                held = ", ".join(f"{name} ({info.msgtype})" for name, info in topics.items())
                other_way = ", or give --mono" if topic in cameras[1:] else ""
                raise InputError(
                    f"{path}: has no {kind} on {topic}; it holds {held or 'nothing'}. "
                    f"Set rostopic in {calibration.path}{other_way}"
                )
        self.calibration = calibration.first_cameras(len(cameras))
        self.frame_count = topics[cameras[0]].msgcount

    def read(self) -> Iterator[ImuSample | Frame]:
        image_topics, imu_topic = self.calibration.image_topics, self.calibration.imu_topic
        assembler = messages.FrameAssembler(len(image_topics))
        with self._open() as reader:
            wanted = [c for c in reader.connections if c.topic in (imu_topic, *image_topics)]
            for connection, _, data in reader.messages(wanted):
                message = reader.deserialize(data, connection.msgtype)
                if connection.topic == imu_topic:
                    yield messages.imu_sample(message)
                    continue
                camera = image_topics.index(connection.topic)
                source = f"{self._path}, {connection.topic}"
                image = messages.mono8_pixels(message, source)
                self.calibration.check_size(camera, (image.shape[1], image.shape[0]), source)
                yield from assembler.add(camera, messages.stamp_ns(message), image)
        yield from assembler.flush()

    @contextmanager
    def _open(self) -> Iterator[AnyReader]:
        damage = blaming(f"{self._path}: unreadable bag", *_DAMAGE)
        with damage, AnyReader([self._path]) as reader:
            yield reader
