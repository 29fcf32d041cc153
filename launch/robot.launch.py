"""Starts the robot node, on a machine of its own."""

from launch.launch_description import LaunchDescription

from mr_slam_descriptors.ros.launch.description import describe
from mr_slam_descriptors.ros.launch.machines import ROBOT_ARGUMENTS, robot_processes


def generate_launch_description() -> LaunchDescription:
    return describe(ROBOT_ARGUMENTS, robot_processes)
