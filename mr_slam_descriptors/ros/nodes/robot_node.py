"""The robot node. The last part of its namespace is the robot's name."""

import logging
import math
import time
from collections.abc import Iterable

from std_msgs.msg import Empty, UInt8MultiArray

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.calibration import Calibration
from mr_slam_descriptors.results.output import output_folder
from mr_slam_descriptors.results.tum import RobotFiles
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.ros.nodes.runner import NodeRunner
from mr_slam_descriptors.ros.nodes.status import Status, StatusReporter
from mr_slam_descriptors.ros.topics import names, transport
from mr_slam_descriptors.ros.topics.pose_topics import PoseTopics
from mr_slam_descriptors.ros.topics.sensor_topics import SensorChoice, SensorTopics
from mr_slam_descriptors.sensors.measurements import Measurement
from mr_slam_descriptors.settings import Settings

# The end-of-recording message may overtake the last sensor messages, so the node waits this long.
_DRAIN_S = 0.3
# The wait for each of the last acknowledgements outlasts a restart of the server.
_ACK_TIMEOUT_S = 60.0
# After Ctrl-C or an error the node waits only briefly, and this is the total for all of them.
_ABORT_TIMEOUT_S = 2.0

_log = logging.getLogger("mr_slam.robot")


def run(runner: NodeRunner) -> None:
    name = names.robot_name(runner.node.get_namespace())
    if not name:
        raise InputError("a robot's name is its namespace, but it has none: add -r __ns:=/NAME")
    settings, reporter = runner.settings(), StatusReporter(runner)
    choice = SensorChoice(runner, settings)
    if calibration := choice.wait_for_calibration(reporter):
        RobotNode(runner, name, settings, choice, calibration, reporter).run()


class RobotNode:
    """Connects a `Robot` to its sensors' topics, to its pose topics and to the server."""

    def __init__(
        self,
        runner: NodeRunner,
        name: str,
        settings: Settings,
        choice: SensorChoice,
        calibration: Calibration,
        reporter: StatusReporter,
    ) -> None:
        self._runner, self._reporter = runner, reporter
        node = runner.node
        output, overwrite = runner.parameter("output", ""), runner.parameter("overwrite", False)
        self._robot = Robot(name, calibration.rig, settings)
        self._files = RobotFiles(output_folder(output), name, overwrite) if output else None
        self._sensors = SensorTopics(node, choice, calibration, self._robot.faults)
        self._poses = PoseTopics(node, name, calibration.rig)
        self._corrections = runner.subscribe(UInt8MultiArray, names.CORRECTIONS, transport.LINK_QOS)
        self._end_messages = runner.subscribe(Empty, names.END, transport.LINK_QOS)
        self._uplink = node.create_publisher(UInt8MultiArray, names.KEYFRAMES, transport.LINK_QOS)
        self._uplink_bytes = 0
        self._last_measurement_s = 0.0

    def run(self) -> None:
        """Track until the recording ends or the node is stopped, then send the last keyframes."""
        with self._reporter.reporting(self._status):
            try:
                with self._sensors.following_publishers(self._runner):
                    while not self._runner.stop.is_set() and not self._is_drained():
                        self._runner.spin_once()
                        self._exchange_with_server()
                        self._track(self._sensors.measurements(self._robot.stages))
                self._track(self._sensors.assembler.flush())
            finally:
                self._finish()

    @property
    def _recording_ended(self) -> bool:
        return bool(self._end_messages)

    def _is_drained(self) -> bool:
        """Return whether the recording has ended and its last messages have been processed."""
        return self._recording_ended and time.monotonic() > self._last_measurement_s + _DRAIN_S

    def _track(self, measurements: Iterable[Measurement]) -> None:
        """Give measurements to the robot, and publish and save the poses that result."""
        for measurement in measurements:
            for estimate in self._robot.add(measurement):
                if self._files:
                    self._files.write(
                        estimate.stamp_ns,
                        estimate.T_odom_imu,
                        self._robot.map_id,
                        self._robot.T_map_odom,
                    )
                if self._sensors.odom_frame:
                    self._poses.odom_frame = self._sensors.odom_frame
                self._poses.publish(estimate, self._robot.T_map_odom)
            self._last_measurement_s = time.monotonic()

    def _exchange_with_server(self) -> None:
        """Give the server's replies to the robot, and publish its next message if one is due."""
        while self._corrections:
            self._robot.receive(self._corrections.popleft().data.tobytes())
        if not self._robot.unacknowledged or not self._uplink.get_subscription_count():
            return
        if data := self._robot.tick(time.monotonic_ns()):
            self._uplink.publish(transport.bytes_message(data))
            self._uplink_bytes += len(data)

    def _status(self) -> Status:
        robot, topic = self._robot, self._uplink.topic_name
        waiting_for = []
        if not self._recording_ended:
            waiting_for = self._sensors.waiting_for()
            if not waiting_for and robot.waiting_for:
                waiting_for.append(robot.waiting_for)
            elif not waiting_for and (doubt := robot.odometry.doubt):
                waiting_for.append(f"poses that can be trusted, as {doubt.reason}")
        if not self._uplink.get_subscription_count():
            waiting_for.append(f"the server, as nothing subscribes to {topic}")
        elif robot.unanswered:
            waiting_for.append(f"the server to answer {topic}; if it runs, its log says why not")
        values = {
            "frames": robot.statistics.frames,
            "map": robot.map_id,
            "unacknowledged": robot.unacknowledged,
            "uplink_bytes": self._uplink_bytes,
        }
        return Status(waiting_for, values | dict(robot.faults.counts))

    def _finish(self) -> None:
        """Queue the last keyframes and the end-of-stream message, and deliver them."""
        self._robot.finish()
        self._sensors.close()
        aborted = self._wait_for_acknowledgements()
        if self._files:
            self._files.enter_map(self._robot.map_id)
            self._files.close()
        if count := self._robot.unacknowledged:
            problem = f"{self._uplink.topic_name}: {count} message(s) were never acknowledged"
            if not aborted:
                raise InputError(f"{problem}; is the server running?")
            _log.warning(problem)

    def _wait_for_acknowledgements(self) -> bool:
        """Send until all is acknowledged or time is up. Return whether the node was aborted."""
        last_count = 0
        ack_deadline_s = abort_deadline_s = math.inf
        while count := self._robot.unacknowledged:
            now_s = time.monotonic()
            if now_s >= min(ack_deadline_s, abort_deadline_s):
                break
            if count != last_count:
                last_count, ack_deadline_s = count, now_s + _ACK_TIMEOUT_S
            if self._runner.stop.is_set() or not self._recording_ended:
                abort_deadline_s = min(abort_deadline_s, now_s + _ABORT_TIMEOUT_S)
            self._runner.spin_once()
            self._exchange_with_server()
        return abort_deadline_s < math.inf
