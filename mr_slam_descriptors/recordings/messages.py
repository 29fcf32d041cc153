"""Converts ROS messages, from a bag or from a live topic, to stamps and samples."""

from typing import Any

from mr_slam_descriptors.sensors.measurements import ImuSample, PoseSample

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
IMU = "sensor_msgs/msg/Imu"
ODOMETRY = "nav_msgs/msg/Odometry"


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * 1_000_000_000 + message.header.stamp.nanosec)


def imu_sample(message: Any) -> ImuSample:
    w, a = message.angular_velocity, message.linear_acceleration
    return ImuSample(stamp_ns(message), (w.x, w.y, w.z), (a.x, a.y, a.z))


def pose_sample(message: Any) -> PoseSample:
    p, q = message.pose.pose.position, message.pose.pose.orientation
    return PoseSample(stamp_ns(message), (p.x, p.y, p.z), (q.x, q.y, q.z, q.w))


def camera_info_topic(image_topic: str) -> str:
    """Return the `camera_info` topic that image_transport puts beside an image topic."""
    namespace, slash, _ = image_topic.removesuffix("/compressed").rpartition("/")
    return f"{namespace}{slash}camera_info"


def is_rectified(image_topic: str) -> bool:
    """Return whether a topic has a name that image_proc gives to rectified images."""
    return "image_rect" in image_topic
