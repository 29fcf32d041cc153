"""Writes an ASL folder as a ROS 1 bag laid out as EuRoC's."""

import numpy as np
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_typestore

from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.sensors import Frame
from mr_slam_descriptors.settings import Settings

STORE = get_typestore(Stores.ROS1_NOETIC)
IMAGE, IMU = "sensor_msgs/msg/Image", "sensor_msgs/msg/Imu"
IMAGE_DELAY_NS = 30_000_000  # an image is recorded after IMU samples that are newer


def write_bag(folder, path, compressed=False):
    types, recording = STORE.types, open_recording(folder, Settings())
    vector, unknown = types["geometry_msgs/msg/Vector3"], np.zeros(9)
    bag = Writer(path)
    if compressed:
        bag.set_compression(Writer.CompressionFormat.LZ4)
    with bag:
        imu = bag.add_connection("/imu0", IMU, typestore=STORE)
        cameras = [
            bag.add_connection(topic, IMAGE, typestore=STORE)
            for topic in recording.calibration.image_topics
        ]
        for item in recording.read():
            stamp = types["builtin_interfaces/msg/Time"](*divmod(item.stamp_ns, 10**9))
            header = types["std_msgs/msg/Header"](0, stamp, "")
            if isinstance(item, Frame):
                for camera, image in zip(cameras, item.images, strict=False):
                    height, width = image.shape
                    message = types[IMAGE](header, height, width, "mono8", 0, width, image.ravel())
                    data = STORE.serialize_ros1(message, IMAGE)
                    bag.write(camera, item.stamp_ns + IMAGE_DELAY_NS, data)
            else:
                level = types["geometry_msgs/msg/Quaternion"](0, 0, 0, 1)
                gyro, accel = vector(*item.gyro_rad_s), vector(*item.accel_m_s2)
                message = types[IMU](header, level, unknown, gyro, unknown, accel, unknown)
                bag.write(imu, item.stamp_ns, STORE.serialize_ros1(message, IMU))
    return path
