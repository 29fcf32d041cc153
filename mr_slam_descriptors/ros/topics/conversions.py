"""From the project's records to ROS's messages."""

from array import array

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseStamped, TransformStamped, Vector3
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Image, Imu
from std_msgs.msg import Header

from mr_slam_descriptors.sensors.camera import Camera
from mr_slam_descriptors.sensors.measurements import ImuSample, PoseSample

Row = list[float]  # x y z qx qy qz qw


def stamp(header: Header, stamp_ns: int, frame_id: str) -> None:
    header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, 1_000_000_000)
    header.frame_id = frame_id


def image_message(stamp_ns: int, image: np.ndarray, frame_id: str) -> Image:
    height, width = image.shape
    message = Image(height=height, width=width, step=width, encoding="mono8")
    stamp(message.header, stamp_ns, frame_id)
    message.data = array("B", image.tobytes())
    return message


def camera_info_message(camera: Camera) -> CameraInfo:
    fx, fy, cx, cy = camera.intrinsics
    K = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    message = CameraInfo(width=camera.size[0], height=camera.size[1], k=K.ravel())
    message.r, message.p = np.eye(3).ravel(), np.pad(K, ((0, 0), (0, 1))).ravel()
    message.distortion_model = "equidistant" if camera.equidistant else "rational_polynomial"
    missing = 0 if camera.equidistant else 8 - len(camera.distortion)
    message.d = np.pad(camera.distortion, (0, missing)).tolist()
    return message


def imu_message(sample: ImuSample, frame_id: str) -> Imu:
    message = Imu()
    stamp(message.header, sample.stamp_ns, frame_id)
    message.orientation_covariance[0] = -1.0  # the message's way to say that it has none
    fill_vector(message.angular_velocity, *sample.gyro_rad_s)
    fill_vector(message.linear_acceleration, *sample.accel_m_s2)
    return message


def odometry_message(sample: PoseSample, frame_id: str, child_frame_id: str) -> Odometry:
    message = Odometry(child_frame_id=child_frame_id)
    stamp(message.header, sample.stamp_ns, frame_id)
    _fill_pose(message.pose.pose, [*sample.position_m, *sample.quaternion])
    return message


def pose_message(stamp_ns: int, row: Row, frame_id: str) -> PoseStamped:
    message = PoseStamped()
    stamp(message.header, stamp_ns, frame_id)
    _fill_pose(message.pose, row)
    return message


def transform_message(stamp_ns: int, row: Row, parent: str, child: str) -> TransformStamped:
    message = TransformStamped(child_frame_id=child)
    stamp(message.header, stamp_ns, parent)
    p, q = message.transform.translation, message.transform.rotation
    p.x, p.y, p.z, q.x, q.y, q.z, q.w = row
    return message


def fill_vector(vector: Vector3 | Point, *values: float) -> None:
    vector.x, vector.y, vector.z = values


def _fill_pose(pose: Pose, row: Row) -> None:
    p, q = pose.position, pose.orientation
    p.x, p.y, p.z, q.x, q.y, q.z, q.w = row
