"""Reads ROS 1 bags, and ROS 2 bags in SQLite or MCAP, as a stream of measurements."""

import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import apsw
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.image import image_to_cvimage
from rosbags.rosbag2.reader import zstd  # type: ignore[attr-defined]
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.recordings import image_messages, messages
from mr_slam_descriptors.recordings.bag_storage import BagStorage, open_storage
from mr_slam_descriptors.recordings.bag_topics import BagTopics
from mr_slam_descriptors.recordings.bit_depth import sample_bits
from mr_slam_descriptors.recordings.calibration import build_calibration
from mr_slam_descriptors.recordings.frames import FrameAssembler
from mr_slam_descriptors.recordings.rig_files import RigFiles
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample, Measurement, PoseSample
from mr_slam_descriptors.sensors.stamp_units import check_nanoseconds

# The libraries report a damaged bag, and damaged compression, in all of these ways.
_DAMAGE = (rosbag1.ReaderError, rosbag2.ReaderError, apsw.Error, struct.error)
_DAMAGE_TO_COMPRESSION = (RuntimeError, EOFError, ValueError, zstd.ZstdError)
# This many messages are read when a bag is opened. They outlast the burst with which a driver may
# start, and more would delay the run.
_OPENING_MESSAGES = 500
_MEASUREMENT_TYPES: dict[str, type] = {
    messages.IMAGE: Frame,
    messages.COMPRESSED_IMAGE: Frame,
    messages.IMU: ImuSample,
    messages.ODOMETRY: PoseSample,
}

_REPAIR_ADVICE = "if its recorder was killed, try `rosbag reindex` or `mcap recover`"


def grey_image(message: Any, source: str) -> np.ndarray:
    """Convert a bag's Image or CompressedImage to a grey (H, W) array of 8 or 16 bits."""
    return image_messages.to_grey(message, source, image_to_cvimage)


class Bag:
    """Reads the images of a bag, with its IMU samples or the poses of the robot's own odometry."""

    def __init__(self, path: Path, files: RigFiles, with_imu: bool, odometry_topic: str) -> None:
        self._path = path
        with self._open() as storage:
            nonempty = [topic for topic in storage.topics if topic.message_count]
        self._types = {topic.name: topic.type_name for topic in sorted(nonempty)}
        counts: Counter[str] = Counter()
        for each in nonempty:  # a topic is listed once for each file and publisher
            counts[each.name] += each.message_count
        topics = BagTopics(path, self._types)
        self._image_topics = topics.image_topics(files)
        self._sample_readers: dict[str, Callable[[Any], Measurement]] = {}  # by topic
        if with_imu:
            advice = f"Set the IMU's rostopic in {files.path}, or give --odometry"
            topic = topics.find(messages.IMU, files.imu_topic or "/imu0", advice, or_the_only=True)
            self._sample_readers[topic] = messages.imu_sample
        elif odometry_topic:
            advice = "Give --odometry one of those topics, or a TUM file that exists"
            topic = topics.find(messages.ODOMETRY, odometry_topic, advice)
            self._sample_readers[topic] = messages.pose_sample
        files = self._add_camera_infos(files.with_image_topics(self._image_topics), topics)
        self.calibration = build_calibration(files, with_imu)
        self.frame_count = counts[self._image_topics[0]]
        topics_of_16_bits = self._check_first_messages()
        self._sampled_bits = [
            self._sample_bits(topic, counts[topic]) if topic in topics_of_16_bits else None
            for topic in self._image_topics
        ]

    def read(self, faults: Faults) -> Iterator[Measurement]:
        """Yield the frames and the samples, in the order in which they were recorded."""
        assembler = FrameAssembler(self.calibration, faults, self._sampled_bits)
        for topic, message in self._messages(self._sensor_topics, faults):
            if topic in self._sample_readers:
                yield self._sample_readers[topic](message)
                continue
            source, stamp_ns = f"{self._path}, {topic}", messages.stamp_ns(message)
            decode = partial(grey_image, message, source)
            yield from assembler.add(self._image_topics.index(topic), stamp_ns, source, decode)
        yield from assembler.flush()

    @property
    def _sensor_topics(self) -> list[str]:
        return [*self._image_topics, *self._sample_readers]

    def _add_camera_infos(self, files: RigFiles, topics: BagTopics) -> RigFiles:
        """Give each camera that lacks intrinsics the first `camera_info` beside its images."""
        for camera in files.lacking_intrinsics:
            advice = f"It is needed because {files.cameras[camera].source} has no intrinsics"
            wanted = messages.camera_info_topic(self._image_topics[camera])
            topic = topics.find(messages.CAMERA_INFO, wanted, advice)
            first = next((message for _, message in self._messages([topic], Faults())), None)
            if first is None:
                raise InputError(f"{self._path}: every message on {topic} is damaged. {advice}")
            files = files.with_camera_info(camera, first, f"{self._path}, {topic}")
        return files

    def _check_first_messages(self) -> set[str]:
        """Check the unit of the first stamps, and return the topics that have 16-bit images."""
        stamps_ns: dict[str, list[int]] = {topic: [] for topic in self._sensor_topics}
        topics_of_16_bits = set()
        # Damage is reported when it is played, after what comes before it.
        with suppress(InputError):
            for topic, message in islice(self._messages(stamps_ns, Faults()), _OPENING_MESSAGES):
                is_first_image = topic in self._image_topics and not stamps_ns[topic]
                if is_first_image and sample_bits([partial(grey_image, message, topic)], 1):
                    topics_of_16_bits.add(topic)
                stamps_ns[topic].append(messages.stamp_ns(message))
        for topic, stamps in stamps_ns.items():
            kind = _MEASUREMENT_TYPES[self._types[topic]]
            check_nanoseconds(stamps, kind, f"{self._path}, {topic}")
        return topics_of_16_bits

    def _sample_bits(self, topic: str, count: int) -> int | None:
        """Return how many bits a topic's 16-bit images fill, from a sample of all `count`."""

        def decoders() -> Iterator[Any]:
            with suppress(InputError):  # damage is reported when it is played
                for _, message in self._messages([topic], Faults()):
                    yield partial(grey_image, message, topic)

        return sample_bits(decoders(), count)

    def _messages(self, topics: Collection[str], faults: Faults) -> Iterator[tuple[str, Any]]:
        """Yield each message on these topics, with its topic. A damaged one is skipped."""
        is_ros1 = self._path.suffix == ".bag" and self._path.is_file()
        typestore = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
        deserialize = typestore.deserialize_ros1 if is_ros1 else typestore.deserialize_cdr
        with self._open() as storage:
            for topic, data in storage.read(topics):
                try:
                    yield topic, deserialize(data, self._types[topic])
                except SerdeError:
                    warning = f"skipping what is damaged, first a message on {topic}"
                    faults.add(Fault.DAMAGED_MESSAGES, warning)

    @contextmanager
    def _open(self) -> Iterator[BagStorage]:
        """Open the bag's files. Damage to them, here or while they are read, is an InputError."""
        damage = as_input_error(
            f"{self._path}: unreadable bag ({_REPAIR_ADVICE})", *_DAMAGE, *_DAMAGE_TO_COMPRESSION
        )
        with damage, open_storage(self._path) as storage:
            yield storage
