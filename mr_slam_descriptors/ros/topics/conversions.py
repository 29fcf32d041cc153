"""Converts the project's records to ROS messages."""

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseStamped, TransformStamped, Vector3
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Imu
from std_msgs.msg import Header

from mr_slam_descriptors.sensors.camera import Camera
from mr_slam_descriptors.sensors.measurements import ImuSample, PoseSample

PoseRow = list[float]  # x y z qx qy qz qw


def fill_header(header: Header, stamp_ns: int, frame_id: str) -> None:
    header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, 1_000_000_000)
    header.frame_id = frame_id


def camera_info_message(camera: Camera) -> CameraInfo:
    """Describe a camera. ROS has no wide-angle projections, so those are sent as uncalibrated."""
    message = CameraInfo(width=camera.size[0], height=camera.size[1])
    if not camera.projection.is_pinhole:
        return message
    fx, fy, cx, cy = camera.intrinsics
    K = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    message.k, message.r = K.ravel(), np.eye(3).ravel()
    message.p = np.column_stack([K, np.zeros(3)]).ravel()
    if camera.equidistant:
        message.distortion_model = "equidistant"
        message.d = camera.distortion.tolist()
    else:
        message.distortion_model = "rational_polynomial"  # which has eight coefficients
        message.d = np.pad(camera.distortion, (0, 8 - len(camera.distortion))).tolist()
    return message


def imu_message(sample: ImuSample, frame_id: str) -> Imu:
    message = Imu()
    fill_header(message.header, sample.stamp_ns, frame_id)
    message.orientation_covariance[0] = -1.0  # by ROS's convention: there is no orientation
    fill_vector(message.angular_velocity, *sample.gyro_rad_s)
    fill_vector(message.linear_acceleration, *sample.accel_m_s2)
    return message


def odometry_message(sample: PoseSample, frame_id: str, child_frame_id: str) -> Odometry:
    message = Odometry(child_frame_id=child_frame_id)
    fill_header(message.header, sample.stamp_ns, frame_id)
    _fill_pose(message.pose.pose, [*sample.position_m, *sample.quaternion])
    return message


def pose_message(stamp_ns: int, row: PoseRow, frame_id: str) -> PoseStamped:
    message = PoseStamped()
    fill_header(message.header, stamp_ns, frame_id)
    _fill_pose(message.pose, row)
    return message


def transform_message(stamp_ns: int, row: PoseRow, parent: str, child: str) -> TransformStamped:
    message = TransformStamped(child_frame_id=child)
    fill_header(message.header, stamp_ns, parent)
    p, q = message.transform.translation, message.transform.rotation
    p.x, p.y, p.z, q.x, q.y, q.z, q.w = row
    return message


def fill_vector(vector: Vector3 | Point, *values: float) -> None:
    vector.x, vector.y, vector.z = values


def _fill_pose(pose: Pose, row: PoseRow) -> None:
    p, q = pose.position, pose.orientation
    p.x, p.y, p.z, q.x, q.y, q.z, q.w = row
