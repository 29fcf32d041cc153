"""ROS 1 bags, and ROS 2 bags in SQLite or MCAP, read as a stream."""

import struct
from collections import Counter
from collections.abc import Collection, Iterator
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
from mr_slam_descriptors.recordings import clock, image_messages, messages
from mr_slam_descriptors.recordings.bag_storage import BagStorage, open_storage
from mr_slam_descriptors.recordings.bag_topics import BagTopics
from mr_slam_descriptors.recordings.bit_depth import sample_bits
from mr_slam_descriptors.recordings.calibration import build_calibration
from mr_slam_descriptors.recordings.frames import FrameAssembler
from mr_slam_descriptors.recordings.rig_files import RigFiles
from mr_slam_descriptors.sensors.measurements import Measurement

_DAMAGE = (rosbag1.ReaderError, rosbag2.ReaderError, apsw.Error, struct.error)
_DAMAGE_TO_COMPRESSION = (RuntimeError, EOFError, ValueError, zstd.ZstdError)
_OPENING_MESSAGES = 500  # enough to outlast the burst with which a driver may start

_REPAIR = "if its recorder was killed, try `rosbag reindex` or `mcap recover`"


def grey_image(message: Any, source: str) -> np.ndarray:
    """Convert a bag's Image or CompressedImage to a grey (H, W) array of 8 or 16 bits."""
    return image_messages.to_grey(message, source, image_to_cvimage)


class Bag:
    def __init__(self, path: Path, files: RigFiles, with_imu: bool, odometry_topic: str) -> None:
        self._path = path
        with self._open() as storage:
            held = [topic for topic in storage.topics if topic.messages]
        self._kinds, counts = {topic.name: topic.kind for topic in sorted(held)}, Counter[str]()
        for each in held:
            counts[each.name] += each.messages
        topics = BagTopics(path, self._kinds)
        self._cameras = topics.cameras(files)
        self._samples: dict[str, Any] = {}  # by topic: how its messages are read
        if with_imu:
            advice = f"Set the IMU's rostopic in {files.path}, or give --odometry"
            imu = topics.one(messages.IMU, files.imu_topic or "/imu0", advice, or_the_only=True)
            self._samples[imu] = messages.imu_sample
        elif odometry_topic:
            advice = "Give --odometry one of those topics, or a TUM file that exists"
            self._samples[topics.one(messages.ODOMETRY, odometry_topic, advice)] = (
                messages.pose_sample
            )
        files = files.on_topics(self._cameras)
        for camera in files.lacking_intrinsics:
            advice = f"It is needed because {files.views[camera].source} has no intrinsics"
            wanted = messages.camera_info_topic(self._cameras[camera])
            topic = topics.one(messages.CAMERA_INFO, wanted, advice)
            if not (first := next(self._messages([topic], Faults()), None)):
                raise InputError(f"{path}: every message on {topic} is damaged. {advice}")
            files = files.with_camera_info(camera, first[1], f"{path}, {topic}")
        self.calibration = build_calibration(files, with_imu)
        self.frame_count = counts[self._cameras[0]]
        deep = self._check_opening()
        self._sampled_bits = [
            self._sample_bits(topic, counts[topic]) if topic in deep else None
            for topic in self._cameras
        ]

    def read(self, faults: Faults) -> Iterator[Measurement]:
        assembler = FrameAssembler(self.calibration, faults, self._sampled_bits)
        for topic, message in self._messages([*self._cameras, *self._samples], faults):
            if topic in self._samples:
                yield self._samples[topic](message)
                continue
            source, stamp_ns = f"{self._path}, {topic}", messages.stamp_ns(message)
            decode = partial(grey_image, message, source)
            yield from assembler.add(self._cameras.index(topic), stamp_ns, source, decode)
        yield from assembler.flush()

    def _check_opening(self) -> set[str]:
        """Check the unit of the first stamps, and return the topics that have 16-bit images."""
        stamps_ns: dict[str, list[int]] = {topic: [] for topic in [*self._cameras, *self._samples]}
        deep = set()
        # Damage is reported when it is played, after what comes before it.
        with suppress(InputError):
            for topic, message in islice(self._messages(stamps_ns, Faults()), _OPENING_MESSAGES):
                is_first_image = topic in self._cameras and not stamps_ns[topic]
                if is_first_image and sample_bits([partial(grey_image, message, topic)], 1):
                    deep.add(topic)
                stamps_ns[topic].append(messages.stamp_ns(message))
        max_hz = {messages.IMU: clock.MAX_IMU_HZ, messages.ODOMETRY: clock.MAX_POSE_HZ}
        for topic, stamps in stamps_ns.items():
            limit_hz = max_hz.get(self._kinds[topic], clock.MAX_CAMERA_HZ)
            clock.check_nanoseconds(stamps, limit_hz, f"{self._path}, {topic}")
        return deep

    def _sample_bits(self, topic: str, count: int) -> int | None:
        def decoders() -> Iterator[Any]:
            with suppress(InputError):  # damage is reported when it is played
                for _, message in self._messages([topic], Faults()):
                    yield partial(grey_image, message, topic)

        return sample_bits(decoders(), count)

    def _messages(self, topics: Collection[str], faults: Faults) -> Iterator[tuple[str, Any]]:
        is_ros1 = self._path.suffix == ".bag" and self._path.is_file()
        types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
        deserialize = types.deserialize_ros1 if is_ros1 else types.deserialize_cdr
        with self._open() as storage:
            for topic, data in storage.read(topics):
                try:
                    yield topic, deserialize(data, self._kinds[topic])
                except SerdeError:
                    complaint = f"skipping what is damaged, first a message on {topic}"
                    faults.add(Fault.DAMAGED_MESSAGES, complaint)

    @contextmanager
    def _open(self) -> Iterator[BagStorage]:
        damage = as_input_error(
            f"{self._path}: unreadable bag ({_REPAIR})", *_DAMAGE, *_DAMAGE_TO_COMPRESSION
        )
        with damage, open_storage(self._path) as storage:
            yield storage
