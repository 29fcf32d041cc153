"""Robots and a server, driven through their Python interface."""

from collections import deque

import numpy as np

from mr_slam_descriptors.numerics.geometry import Trajectory
from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.results.error import ate_m
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.robot.uplink.outbox import Outbox
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.settings import Settings


class Run:
    """Feeds measurements to one robot, and then all its messages to a server.

    `change` turns each measurement, with its age, into the list that the robot gets instead.
    """

    def __init__(self, rig, measurements, truth, change=lambda age_s, item: [item], **settings):
        self.truth = truth
        self.robot, self.server = Robot("ada", rig, Settings(**settings)), Server()
        estimates, self.messages = [], []
        for item in measurements:
            for changed in change((item.stamp_ns - int(truth.stamps_ns[0])) * 1e-9, item):
                estimates += self.robot.add(changed)
        self.robot.finish()
        while self.robot.unacknowledged:
            data = self.robot.tick(len(self.messages) * 10**9)
            self.messages.append(decode(data))
            self.robot.receive(self.server.receive("ada", data, len(self.messages) * 10**9))
        self.server.optimise()
        stamps_ns = np.array([each.stamp_ns for each in estimates])
        self.odometry = Trajectory(stamps_ns, np.array([each.T_odom_imu for each in estimates]))
        self.ages_s = (stamps_ns - truth.stamps_ns[0]) * 1e-9
        self.error_m = ate_m([(self.odometry, truth)])

    @classmethod
    def of(cls, simulation, *change, rig=None):
        return cls(rig or simulation.rig, simulation.read(), simulation.truth(), *change)


def deliver(server, messages, uplink, downlink):
    """Send each through its robot's outbox when it is due. Return the times and sizes sent."""
    waiting, sent = deque(sorted(messages, key=lambda each: each.statistics.duration_s)), []
    outboxes = {m.robot: Outbox(Faults(), Settings().max_uplink_bytes_per_s) for m in waiting}
    for now_ns in range(0, 600 * 10**9, 50_000_000):
        now_s = now_ns * 1e-9
        while waiting and waiting[0].statistics.duration_s <= now_s:
            outboxes[waiting[0].robot].put(waiting.popleft())
        for robot, outbox in outboxes.items():
            if data := outbox.tick(now_ns):
                uplink.put(now_s, (robot, data))
                sent.append((now_s, len(data)))
        for robot, data in uplink.take(now_s):
            downlink.put(now_s, (robot, server.receive(robot, data, now_ns)))
        for robot, reply in downlink.take(now_s):
            outboxes[robot].acknowledge(decode(reply))
        if not (waiting or any(outboxes.values())):
            return sent
    raise AssertionError("the outboxes never emptied")
