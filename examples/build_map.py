"""Builds a map from the recordings on the command line, with a robot for each."""

import sys
import time
from pathlib import Path

from mr_slam_descriptors.api import Robot, Server, open_recording, read_maps


def exchange(robot: Robot, server: Server) -> None:
    """Carry the robot's next message to the server, if one is due, and carry the reply back."""
    now_ns = time.monotonic_ns()
    if uplink := robot.tick(now_ns):
        downlink = server.receive(robot.name, uplink, now_ns)  # this also maps and merges
        if downlink:
            robot.receive(downlink)


server = Server()
for path in map(Path, sys.argv[1:]):
    recording = open_recording(path)
    robot = Robot(path.name, recording.calibration.rig)
    for measurement in recording.read():
        for estimate in robot.add(measurement):
            T_map_imu = robot.T_map_odom @ estimate.T_odom_imu  # the robot's live pose
        exchange(robot, server)
    robot.finish()
    while robot.unacknowledged:  # until the server has the last keyframes
        time.sleep(0.01)
        exchange(robot, server)
server.adjust()  # bundle-adjusts each map to convergence
for each in read_maps(server):
    print(f"{', '.join(each.trajectories)}: {len(each.landmarks)} landmarks")
