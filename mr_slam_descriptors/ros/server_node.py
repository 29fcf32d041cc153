"""The server node. It writes its results when it ends."""

import logging
import time
from collections import deque
from concurrent.futures.process import BrokenProcessPool

from rclpy.publisher import Publisher
from std_msgs.msg import Empty, UInt8MultiArray

from mr_slam_descriptors.background import Background
from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.evaluation.output import claim_folder, output_folder
from mr_slam_descriptors.evaluation.results import adjust_and_write, write_results
from mr_slam_descriptors.evaluation.table import print_summary, require_a_map
from mr_slam_descriptors.protocol.records import ROBOT_NAME
from mr_slam_descriptors.recordings.asl import read_truths
from mr_slam_descriptors.recordings.recording import name_recordings
from mr_slam_descriptors.ros import topics
from mr_slam_descriptors.ros.host import Host
from mr_slam_descriptors.server.server import Server

_GRACE_S = 2.0  # after Ctrl-C, for the last keyframes of robots that it stopped too

_log = logging.getLogger("mr_slam.server")


class ServerNode:
    def __init__(self, host: Host) -> None:
        self._host, self._server = host, Server()
        self._listed = host.names("robots")
        for name in self._listed:
            if not ROBOT_NAME.fullmatch(name):
                raise InputError(f"robots holds {name!r}, which is not a legal name for a robot")
        self._exit_when_done = host.parameter("exit_when_done", False)
        self._truths = read_truths(name_recordings(host.names("score_against")))
        self._folder = output_folder(host.parameter("output", ""))
        claim_folder(self._folder, self._listed, host.parameter("overwrite", False), odometry=False)
        self._downlinks: dict[str, Publisher] = {}
        self._inbox: deque[tuple[str, UInt8MultiArray]] = deque()
        self._requests = host.inbox(Empty, topics.ADJUST, topics.LINK_QOS)

    def run(self) -> None:
        try:
            self._serve()
        except BrokenProcessPool as error:
            write_results(self._folder, self._server, self._truths)
            raise InputError(
                f"a worker was killed, perhaps for memory; the results so far are in {self._folder}"
            ) from error
        deadline_s = time.monotonic() + _GRACE_S
        while not self._all_finished() and time.monotonic() < deadline_s:
            self._exchange()
        self._server.optimise()
        summary = adjust_and_write(self._folder, self._server, self._truths)
        print_summary(summary, self._folder)
        if not self._host.stop.is_set():
            require_a_map(summary)

    def _serve(self) -> None:
        host = self._host
        with Background(self._server) as background:
            while not host.stop.is_set() and not (self._exit_when_done and self._all_finished()):
                self._exchange()
                if host.every(0.5, "discover"):
                    self._discover()
                if self._requests:
                    self._requests.clear()
                    background.request_adjustment()
                background.poll()

    def _exchange(self) -> None:
        self._host.spin()
        while self._inbox:
            robot, message = self._inbox.popleft()
            if reply := self._server.receive(robot, message.data.tobytes()):
                self._downlinks[robot].publish(topics.bytes_message(reply))

    def _all_finished(self) -> bool:
        members = self._server.members
        expected = self._listed or list(members)
        return bool(expected) and all(
            name in members and members[name].finished for name in expected
        )

    def _discover(self) -> None:
        for robot in self._listed or self._advertised():
            if robot not in self._downlinks and ROBOT_NAME.fullmatch(robot):
                self._link(robot)

    def _advertised(self) -> list[str]:
        return [
            topic[1:].removesuffix(f"/{topics.KEYFRAMES}")
            for topic, kinds in self._host.node.get_topic_names_and_types()
            if topic.endswith(f"/{topics.KEYFRAMES}") and "std_msgs/msg/UInt8MultiArray" in kinds
        ]

    def _link(self, robot: str) -> None:
        node, uplink = self._host.node, f"/{robot}/{topics.KEYFRAMES}"
        self._downlinks[robot] = node.create_publisher(
            UInt8MultiArray, f"/{robot}/{topics.CORRECTIONS}", topics.LINK_QOS
        )
        node.create_subscription(
            UInt8MultiArray, uplink, lambda data: self._inbox.append((robot, data)), topics.LINK_QOS
        )
        _log.info("listening to %s", uplink)
