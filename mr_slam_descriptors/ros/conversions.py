"""Between the project's records and ROS's messages."""

from array import array

import numpy as np
from geometry_msgs.msg import Pose, PoseStamped, Vector3
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image, Imu
from std_msgs.msg import Header

from mr_slam_descriptors.errors import InputError, blaming
from mr_slam_descriptors.geometry import to_row
from mr_slam_descriptors.recordings.messages import GREY_ENCODINGS, mono8_pixels, pixel_rows
from mr_slam_descriptors.sensors import ImuSample


def stamp(header: Header, stamp_ns: int, frame_id: str) -> None:
    header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, 1_000_000_000)
    header.frame_id = frame_id


def image_message(stamp_ns: int, image: np.ndarray, frame_id: str) -> Image:
    height, width = image.shape
    message = Image(height=height, width=width, step=width, encoding="mono8")
    stamp(message.header, stamp_ns, frame_id)
    message.data = array("B", image.tobytes())
    return message


def imu_message(sample: ImuSample, frame_id: str) -> Imu:
    message = Imu()
    stamp(message.header, sample.stamp_ns, frame_id)
    message.orientation_covariance[0] = -1.0  # the message's way to say that it has none
    _fill_vector(message.angular_velocity, sample.gyro_rad_s)
    _fill_vector(message.linear_acceleration, sample.accel_m_s2)
    return message


def odometry_message(
    stamp_ns: int, T_odom_imu: np.ndarray, v_odom: np.ndarray, robot: str
) -> Odometry:
    message = Odometry(child_frame_id=f"{robot}/imu")
    stamp(message.header, stamp_ns, f"{robot}/odom")
    _fill_pose(message.pose.pose, T_odom_imu)
    _fill_vector(message.twist.twist.linear, tuple((v_odom @ T_odom_imu[:3, :3]).tolist()))
    return message


def pose_message(stamp_ns: int, T_map_imu: np.ndarray) -> PoseStamped:
    message = PoseStamped()
    stamp(message.header, stamp_ns, "map")
    _fill_pose(message.pose, T_map_imu)
    return message


def grey_image(message: Image, topic: str) -> np.ndarray:
    """mono8 is seen in place. Any other encoding goes through cv_bridge."""
    if message.encoding in GREY_ENCODINGS:
        return mono8_pixels(message, topic)
    try:
        from cv_bridge import CvBridge
    except ImportError:
        raise InputError(
            f"{topic}: {message.encoding!r} images need cv_bridge; install it"
        ) from None
    bridge = CvBridge()
    with blaming(f"{topic}: unreadable {message.encoding!r} image", TypeError, ValueError):
        kind, channels = bridge.encoding_to_dtype_with_channels(message.encoding)
        step = message.width * channels * np.dtype(kind).itemsize
        rows = pixel_rows(message, step)  # cv_bridge does not heed padding
        message.data, message.step = array("B", rows.tobytes()), step
        return np.asarray(bridge.imgmsg_to_cv2(message, "mono8"))


def _fill_vector(vector: Vector3, values: tuple[float, ...]) -> None:
    vector.x, vector.y, vector.z = values


def _fill_pose(pose: Pose, T: np.ndarray) -> None:
    p, q = pose.position, pose.orientation
    p.x, p.y, p.z, q.x, q.y, q.z, q.w = to_row(T).tolist()
