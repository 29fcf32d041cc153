"""Publishes a robot's poses on its topics and on /tf, in the frames of REP 105."""

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from mr_slam_descriptors.numerics.geometry import inverse, to_row
from mr_slam_descriptors.robot.odometry.estimate import Estimate
from mr_slam_descriptors.ros.topics import conversions, names, transport
from mr_slam_descriptors.sensors.measurements import PoseSample
from mr_slam_descriptors.sensors.rig import Rig


class PoseTopics:
    """Publishes a robot's odometry, its pose in the map, and the transforms between the frames.

    A robot with its own odometry publishes that itself, and gets only its pose in the map here.
    """

    def __init__(self, node: Node, robot: str, rig: Rig) -> None:
        self.odom_frame, self._base_frame = names.frames(robot)
        self._T_imu_base = inverse(rig.T_base_imu)
        self._tf = node.create_publisher(TFMessage, names.TF, transport.POSE_DEPTH)
        self._pose = node.create_publisher(PoseStamped, names.POSE, transport.POSE_DEPTH)
        self._odometry = None
        if rig.has_imu:
            self._odometry = node.create_publisher(Odometry, names.ODOMETRY, transport.POSE_DEPTH)

    def publish(self, estimate: Estimate, T_map_odom: np.ndarray) -> None:
        """Publish an estimate on each topic that has a subscriber."""
        stamp_ns = estimate.stamp_ns
        T_odom_base = estimate.T_odom_imu @ self._T_imu_base
        poses = np.array([T_map_odom, T_odom_base, T_map_odom @ T_odom_base])
        map_odom, odom_base, map_base = to_row(poses).tolist()
        if self._tf.get_subscription_count():
            links = [(map_odom, names.MAP_FRAME, self.odom_frame)]
            if self._odometry:
                links.append((odom_base, self.odom_frame, self._base_frame))
            transforms = [conversions.transform_message(stamp_ns, *link) for link in links]
            self._tf.publish(TFMessage(transforms=transforms))
        if self._pose.get_subscription_count():
            self._pose.publish(conversions.pose_message(stamp_ns, map_base, names.MAP_FRAME))
        if self._odometry and self._odometry.get_subscription_count():
            sample = PoseSample(stamp_ns, odom_base[:3], odom_base[3:])
            message = conversions.odometry_message(sample, self.odom_frame, self._base_frame)
            twist = estimate.twist(self._T_imu_base).tolist()
            conversions.fill_vector(message.twist.twist.linear, *twist[:3])
            conversions.fill_vector(message.twist.twist.angular, *twist[3:])
            message.pose.covariance = estimate.pose_covariance(self._T_imu_base).ravel()
            message.twist.covariance = estimate.twist_covariance(self._T_imu_base).ravel()
            self._odometry.publish(message)
