"""The robot node. The last part of its namespace is the robot's name."""

import logging
import math
import time
from collections.abc import Iterable

from std_msgs.msg import Empty, UInt8MultiArray

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.calibration import Calibration
from mr_slam_descriptors.results.output import output_folder
from mr_slam_descriptors.results.tum import OdometryFile
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.ros.nodes.host import Host
from mr_slam_descriptors.ros.nodes.status import Status
from mr_slam_descriptors.ros.topics import names, transport
from mr_slam_descriptors.ros.topics.pose_topics import PoseTopics
from mr_slam_descriptors.ros.topics.sensor_topics import SensorChoice, SensorTopics
from mr_slam_descriptors.sensors.measurements import Measurement
from mr_slam_descriptors.settings import Settings

_QUIET_S = 0.3  # after the end of a recording, for messages that its notice overtook
_PATIENCE_S, _HURRIED_PATIENCE_S = 60.0, 2.0  # for the last acknowledgements; after Ctrl-C

_log = logging.getLogger("mr_slam.robot")


def run(host: Host) -> None:
    if not (name := host.node.get_namespace().rpartition("/")[2]):
        raise InputError("a robot's name is its namespace, but it has none: add -r __ns:=/NAME")
    settings, status = host.settings(), Status(host)
    choice = SensorChoice(host, settings)
    if calibration := choice.calibration(status):
        RobotNode(host, name, settings, choice, calibration, status).run()


class RobotNode:
    def __init__(
        self,
        host: Host,
        name: str,
        settings: Settings,
        choice: SensorChoice,
        calibration: Calibration,
        status: Status,
    ) -> None:
        self._host, self._status, node = host, status, host.node
        output, overwrite = host.parameter("output", ""), host.parameter("overwrite", False)
        self._robot = Robot(name, calibration.rig, settings)
        self._file = OdometryFile(output_folder(output), name, overwrite) if output else None
        self._sensors = SensorTopics(host, choice, calibration, self._robot.faults)
        self._poses = PoseTopics(node, name, calibration.rig)
        self._corrections = host.inbox(UInt8MultiArray, names.CORRECTIONS, transport.LINK_QOS)
        self._ended = host.inbox(Empty, names.END, transport.LINK_QOS)
        self._uplink = node.create_publisher(UInt8MultiArray, names.KEYFRAMES, transport.LINK_QOS)
        self._uplink_bytes, self._busy_s = 0, 0.0

    def run(self) -> None:
        host = self._host
        try:
            while not host.stop.is_set() and not (self._ended and self._is_quiet()):
                self._exchange()
                self._track(self._sensors.measurements(self._robot.stages))
                if host.every(0.2, "subscribe"):
                    self._sensors.follow()
            self._track(self._sensors.assembler.flush())
        finally:
            self._finish()

    def _is_quiet(self) -> bool:
        return time.monotonic() > self._busy_s + _QUIET_S

    def _track(self, measurements: Iterable[Measurement]) -> None:
        for measurement in measurements:
            for estimate in self._robot.add(measurement):
                if self._file:
                    self._file.write(estimate.stamp_ns, estimate.T_odom_imu)
                self._poses.odom_frame = self._sensors.odom_frame or self._poses.odom_frame
                self._poses.publish(estimate, self._robot.T_map_odom)
            self._busy_s = time.monotonic()

    def _exchange(self) -> None:
        self._host.spin()
        while self._corrections:
            self._robot.receive(self._corrections.popleft().data.tobytes())
        heard = self._robot.unacknowledged and self._uplink.get_subscription_count()
        if heard and (data := self._robot.tick(time.monotonic_ns())):
            self._uplink.publish(transport.bytes_message(data))
            self._uplink_bytes += len(data)
        if self._status.due:
            self._report()

    def _report(self) -> None:
        robot, topic = self._robot, self._uplink.topic_name
        lacking = self._sensors.waiting_for() or [*filter(None, [robot.waiting_for])]
        waiting_for = [] if self._ended else lacking
        if not self._uplink.get_subscription_count():
            waiting_for.append(f"the server, as nothing subscribes to {topic}")
        elif robot.unanswered:
            waiting_for.append(f"the server to answer {topic}; if it runs, its log says why not")
        figures = {
            "frames": robot.statistics.frames,
            "map": robot.map_id,
            "unacknowledged": robot.unacknowledged,
            "uplink_bytes": self._uplink_bytes,
        }
        self._status.report(waiting_for, figures | dict(robot.faults.counts))

    def _finish(self) -> None:
        self._robot.finish()
        if self._file:
            self._file.close()
        self._sensors.close()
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
