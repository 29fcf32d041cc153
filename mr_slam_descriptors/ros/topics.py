"""Topic names, relative to a robot's namespace, and how bytes travel on them."""

from array import array

from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import UInt8MultiArray

IMAGES = ("cam0/image_raw", "cam1/image_raw")
IMU = "imu0"
END = "end_of_recording"
KEYFRAMES = "keyframes"
CORRECTIONS = "corrections"
ODOMETRY = "odometry"
POSE = "pose"
ADJUST = "/mr_slam/adjust"  # the server's own

# Several seconds' worth, so that a node that stalls loses nothing.
IMAGE_DEPTH = POSE_DEPTH = 200
IMU_DEPTH = 5000
LINK_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.RELIABLE)


def bytes_message(data: bytes) -> UInt8MultiArray:
    return UInt8MultiArray(data=array("B", data))
