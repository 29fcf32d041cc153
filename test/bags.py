"""Writes a recording as a bag, and its rig as Kalibr's files."""

import sqlite3
from contextlib import closing
from dataclasses import asdict

import cv2
import numpy as np
import yaml
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from mr_slam_descriptors.recordings import messages
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample
from mr_slam_descriptors.settings import Settings

EUROC_TOPICS = ("/cam0/image_raw", "/cam1/image_raw")
IMAGE_DELAY_NS = 30_000_000  # an image is recorded after IMU samples that are newer


class BagWriter:
    """`kind` is ros1, lz4, sqlite3 or mcap."""

    def __init__(self, path, kind):
        self.ros1, self._connections = kind in ("ros1", "lz4"), {}
        self._store = get_typestore(Stores.ROS1_NOETIC if self.ros1 else Stores.ROS2_JAZZY)
        if self.ros1:
            self.bag = rosbag1.Writer(path)
        else:
            plugin = rosbag2.StoragePlugin[kind.upper()]
            self.bag = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        if kind == "lz4":
            self.bag.set_compression(rosbag1.Writer.CompressionFormat.LZ4)

    def make(self, name, *values):
        return self._store.types[name.replace("/", "/msg/")](*values)

    def write(self, topic, kind, stamp_ns, *values, delay_ns=0):
        stamp = self.make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9))
        header = self.make("std_msgs/Header", *[0] * self.ros1, stamp, "")
        if topic not in self._connections:
            self._connections[topic] = self.bag.add_connection(topic, kind, typestore=self._store)
        serialise = self._store.serialize_ros1 if self.ros1 else self._store.serialize_cdr
        data = serialise(self._store.types[kind](header, *values), kind)
        self.bag.write(self._connections[topic], stamp_ns + delay_ns, data)

    def image(self, topic, stamp_ns, image):
        encoding, data = f"mono{8 * image.itemsize}", image.ravel().view(np.uint8)
        kind, values = messages.IMAGE, (*image.shape, encoding, 0, image[0].nbytes, data)
        if topic.endswith("/compressed"):
            kind, values = (
                messages.COMPRESSED_IMAGE,
                ("png", cv2.imencode(".png", image)[1].ravel()),
            )
        self.write(topic, kind, stamp_ns, *values, delay_ns=IMAGE_DELAY_NS)

    def imu(self, topic, sample):
        gyro, accel = (self.make("geometry_msgs/Vector3", *each) for each in sample[1:])
        level, unknown = self.make("geometry_msgs/Quaternion", 0, 0, 0, 1), np.zeros(9)
        self.write(topic, messages.IMU, sample[0], level, unknown, gyro, unknown, accel, unknown)

    def odometry(self, topic, sample):
        point = self.make("geometry_msgs/Point", *sample.position_m)
        rotation = self.make("geometry_msgs/Quaternion", *sample.quaternion)
        pose, zero = self.make("geometry_msgs/Pose", point, rotation), np.zeros(36)
        twist = self.make("geometry_msgs/Twist", *[self.make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        pose = self.make("geometry_msgs/PoseWithCovariance", pose, zero)
        twist = self.make("geometry_msgs/TwistWithCovariance", twist, zero)
        self.write(topic, messages.ODOMETRY, sample.stamp_ns, "base_link", pose, twist)

    def camera_info(self, topic, stamp_ns, camera, binning=(0, 0), roi=(0, 0, 0, 0)):
        """`roi` is x_offset, y_offset, height and width."""
        fx, fy, cx, cy = camera.intrinsics
        K, D = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1]), np.append(camera.distortion, 0)
        window = *binning, self.make("sensor_msgs/RegionOfInterest", *roi, False)
        values = *camera.size[::-1], "plumb_bob", D, K, np.eye(3).ravel(), np.zeros(12), *window
        self.write(topic, messages.CAMERA_INFO, stamp_ns, *values)


def write_bag(folder, path, kind="ros1", topics=EUROC_TOPICS, imu="/imu0", **settings):
    recording, writer = open_recording(folder, Settings(**settings)), BagWriter(path, kind)
    cameras = recording.calibration.rig.cameras
    with writer.bag:
        for item in recording.read():
            if isinstance(item, Frame):
                for topic, camera, image in zip(topics, cameras, item.images, strict=False):
                    writer.image(topic, item.stamp_ns, image)
                    writer.camera_info(messages.camera_info_topic(topic), item.stamp_ns, camera)
            elif isinstance(item, ImuSample):
                writer.imu(imu, item)
            else:
                writer.odometry("/odom", item)
    return path


def strip_type_definitions(bag):
    """As Humble and earlier record."""
    with closing(sqlite3.connect(next(bag.glob("*.db3")))) as db, db:
        assert db.execute("DELETE FROM message_definitions").rowcount
    return bag


def write_kalibr(folder, path, without=(), **additions):
    rig = open_recording(folder, Settings()).calibration.rig
    chain = {
        f"cam{index}": {
            "T_cam_imu": np.linalg.inv(camera.T_imu_cam).tolist(),
            "camera_model": "pinhole",
            "distortion_coeffs": camera.distortion.tolist(),
            "distortion_model": "radtan",
            "intrinsics": camera.intrinsics.tolist(),
            "resolution": list(camera.size),
        }
        for index, camera in enumerate(rig.cameras)
    }
    chain["imu0"] = asdict(rig.imu_noise)
    path.mkdir()
    for name, section in chain.items():
        kept = {key: value for key, value in section.items() if key not in without}
        if name not in without:
            (path / f"{name}.yaml").write_text(
                yaml.safe_dump({name: kept | additions.get(name, {})})
            )
    return path
