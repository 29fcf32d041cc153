"""The robot node, for a machine of its own."""

from launch.launch_description import LaunchDescription

from mr_slam_descriptors.ros.launch.description import describe
from mr_slam_descriptors.ros.launch.machines import ROBOT_ARGUMENTS, robot_plan


def generate_launch_description() -> LaunchDescription:
    return describe(ROBOT_ARGUMENTS, robot_plan)
