import numpy as np
from nav_msgs.msg import Odometry
from tf2_msgs.msg import TFMessage

from mr_slam_descriptors.numerics.geometry import about_z, pose
from mr_slam_descriptors.recordings.messages import pose_sample
from mr_slam_descriptors.robot.odometry.estimate import Estimate, Uncertainty
from mr_slam_descriptors.ros.topics.pose_topics import PoseTopics
from mr_slam_descriptors.sensors.rig import ImuNoise, Rig

from ros_tools import matrix


def test_the_base_gets_its_pose_and_its_velocity_in_its_own_frame(observer, processes):
    # The IMU is 1 m ahead of the base and faces left. The base faces along y, and turns left.
    T_base_imu = pose(about_z(np.pi / 2), np.array([1.0, 0, 0]))
    T_odom_base = pose(about_z(np.pi / 2), np.array([5.0, 0, 0]))
    v_odom = np.array([-2.0, 0, 0]) + np.array([0, 3.0, 0])  # the turn's, and a drive forward
    # Only the yaw is uncertain, about the origin, and so is the angular rate.
    uncertainty = Uncertainty(np.diag(np.eye(9)[2]), np.eye(4), np.zeros((6, 6)), 0.25)
    estimate = Estimate(7, T_odom_base @ T_base_imu, v_odom, np.array([0, 0, 2.0]), uncertainty)
    T_map_odom = pose(about_z(1.0), np.array([1.0, 2, 3]))

    topics = PoseTopics(observer.node, "ada", Rig((), ImuNoise(1, 1, 1, 1), 0, T_base_imu))
    odometry, tf = observer.collect(Odometry, "/odometry"), observer.collect(TFMessage, "/tf")
    processes.until(lambda: topics.publish(estimate, T_map_odom) or (odometry and tf))
    links = {(each.header.frame_id, each.child_frame_id): each for each in tf[0].transforms}
    np.testing.assert_allclose(matrix(links["map", "ada/odom"]), T_map_odom, atol=1e-12)
    np.testing.assert_allclose(matrix(links["ada/odom", "ada/base_link"]), T_odom_base, atol=1e-12)
    np.testing.assert_allclose(pose_sample(odometry[0]).position_m, [5, 0, 0], atol=1e-12)
    v, w = odometry[0].twist.twist.linear, odometry[0].twist.twist.angular
    np.testing.assert_allclose([v.x, v.y, v.z, w.x, w.y, w.z], [3, 0, 0, 0, 0, 2], atol=1e-12)
    of_pose, of_twist = (
        np.reshape(m.covariance, (6, 6)) for m in (odometry[0].pose, odometry[0].twist)
    )
    np.testing.assert_allclose(of_pose[:, 5] / of_pose[5, 5], [0, 5, 0, 0, 0, 1], atol=1e-12)
    np.testing.assert_allclose(of_twist[:, 5], [0, -0.25, 0, 0, 0, 0.25], atol=1e-12)
