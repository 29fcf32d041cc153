"""Builds a map from the recordings on the command line, with a robot for each."""

import sys
from pathlib import Path

from mr_slam_descriptors.api import Robot, Server, open_recording, read_maps

server = Server()
now_ns = 0
for path in map(Path, sys.argv[1:]):
    recording = open_recording(path)
    robot = Robot(path.name, recording.calibration.rig)
    for measurement in recording.read():
        robot.add(measurement)  # returns the odometry's new poses
    robot.finish()
    while robot.unacknowledged:  # carry bytes both ways until the server has every keyframe
        now_ns += 100_000_000
        if uplink := robot.tick(now_ns):
            downlink = server.receive(robot.name, uplink, now_ns)
            if downlink:
                robot.receive(downlink)
server.optimise()  # optimises the pose graphs, which merges the maps that loops connect
server.adjust()  # runs a bundle adjustment on each map
for each in read_maps(server):
    print(f"{', '.join(each.trajectories)}: {len(each.landmarks)} landmarks")
