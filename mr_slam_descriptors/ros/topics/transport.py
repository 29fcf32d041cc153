"""The depths of queues, and how bytes travel on a topic."""

from array import array

from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import UInt8MultiArray

# Several seconds' worth, so that a node that stalls loses nothing.
IMAGE_DEPTH = POSE_DEPTH = 200
SAMPLE_DEPTH = 5000
LINK_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.RELIABLE)


def bytes_message(data: bytes) -> UInt8MultiArray:
    return UInt8MultiArray(data=array("B", data))
