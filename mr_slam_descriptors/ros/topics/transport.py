"""Defines the topics' quality of service, and wraps the protocol's bytes in a ROS message."""

from array import array

from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import UInt8MultiArray

# The queues hold several seconds of messages. That costs memory, but a brief stall loses nothing.
IMAGE_DEPTH = POSE_DEPTH = 200
SAMPLE_DEPTH = 5000
LINK_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.RELIABLE)


def bytes_message(data: bytes) -> UInt8MultiArray:
    return UInt8MultiArray(data=array("B", data))
