"""The robot node. Its namespace is the robot's name."""

import logging
import math
import secrets
import time
from pathlib import Path

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from std_msgs.msg import Empty, UInt8MultiArray

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.evaluation.output import OdometryFile, output_folder
from mr_slam_descriptors.odometry.odometry import Estimate
from mr_slam_descriptors.protocol.records import ROBOT_NAME
from mr_slam_descriptors.recordings.calibration import read_calibration
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.ros import conversions, topics
from mr_slam_descriptors.ros.host import Host
from mr_slam_descriptors.ros.sensor_topics import SensorTopics

_QUIET_S = 0.3  # after the end of a recording, for messages that its notice overtook
_PATIENCE_S, _HURRIED_PATIENCE_S = 60.0, 2.0  # for the last acknowledgements; after Ctrl-C

_log = logging.getLogger("mr_slam.robot")


class RobotNode:
    def __init__(self, host: Host) -> None:
        self._host, node, settings = host, host.node, host.settings()
        name = node.get_namespace()[1:]
        if not ROBOT_NAME.fullmatch(name):
            raise InputError(
                f"the namespace is /{name}, but must be the robot's name alone: add -r __ns:=/NAME"
            )
        if not settings.calibration:
            raise InputError("no calibration was given: add -p calibration:=PATH")
        calibration = read_calibration(Path(settings.calibration).expanduser(), settings.mono)
        output, overwrite = host.parameter("output", ""), host.parameter("overwrite", False)
        self._robot = Robot(name, calibration.rig, settings, session=secrets.randbits(32))
        self._file = OdometryFile(output_folder(output), name, overwrite) if output else None
        self._sensors = SensorTopics(node, calibration)
        self._corrections = host.inbox(UInt8MultiArray, topics.CORRECTIONS, topics.LINK_QOS)
        self._answered = False  # since the last report
        self._ended = host.inbox(Empty, topics.END, topics.LINK_QOS)
        self._uplink = node.create_publisher(UInt8MultiArray, topics.KEYFRAMES, topics.LINK_QOS)
        self._odometry = node.create_publisher(Odometry, topics.ODOMETRY, topics.POSE_DEPTH)
        self._pose = node.create_publisher(PoseStamped, topics.POSE, topics.POSE_DEPTH)

    def run(self) -> None:
        try:
            self._track()
        finally:
            self._finish()

    def _track(self) -> None:
        host, quiet_at_s = self._host, 0.0
        while not host.stop.is_set() and not (self._ended and time.monotonic() > quiet_at_s):
            self._exchange()
            for measurement in self._sensors.take():
                for estimate in self._robot.add(measurement):
                    self._publish(estimate)
                quiet_at_s = time.monotonic() + _QUIET_S
            if host.every(0.2, "subscribe"):
                self._sensors.subscribe()
            if host.every(5.0, "report"):
                self._sensors.report_silence()
                if self._robot.unacknowledged and not self._answered:
                    _log.warning("waiting for the server to answer %s", self._uplink.topic_name)
                self._answered = False

    def _exchange(self) -> None:
        self._host.spin()
        while self._corrections:
            self._robot.receive(self._corrections.popleft().data.tobytes())
            self._answered = True
        heard = self._robot.unacknowledged and self._uplink.get_subscription_count()
        if heard and (data := self._robot.tick(time.monotonic_ns())):
            self._uplink.publish(topics.bytes_message(data))

    def _publish(self, estimate: Estimate) -> None:
        robot, stamp_ns, T_odom_imu = self._robot, estimate.stamp_ns, estimate.T_odom_imu
        if self._file:
            self._file.write(stamp_ns, T_odom_imu)
        if self._odometry.get_subscription_count():
            self._odometry.publish(
                conversions.odometry_message(stamp_ns, T_odom_imu, estimate.v_odom, robot.name)
            )
        if robot.correction and self._pose.get_subscription_count():
            T_map_imu = robot.correction.T_map_odom @ T_odom_imu
            self._pose.publish(conversions.pose_message(stamp_ns, T_map_imu))

    def _finish(self) -> None:
        self._robot.finish()
        if self._file:
            self._file.close()
        left, deadline_s, hurry_s = 0, math.inf, math.inf
        while self._robot.unacknowledged and (now_s := time.monotonic()) < min(deadline_s, hurry_s):
            if left != self._robot.unacknowledged:
                left, deadline_s = self._robot.unacknowledged, now_s + _PATIENCE_S
            if self._host.stop.is_set() or not self._ended:
                hurry_s = min(hurry_s, now_s + _HURRIED_PATIENCE_S)
            self._exchange()
        if self._robot.unacknowledged:
            complaint = f"{self._uplink.topic_name}: {left} message(s) were never acknowledged"
            if hurry_s == math.inf:
                raise InputError(f"{complaint}; is the server running?")
            _log.warning(complaint)
