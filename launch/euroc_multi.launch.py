"""A player and a robot node for each recording, and one server. It ends when they have."""

from launch.launch_description import LaunchDescription

from mr_slam_descriptors.ros.launch.description import describe
from mr_slam_descriptors.ros.launch.euroc import launch_arguments, plan


def generate_launch_description() -> LaunchDescription:
    return describe(launch_arguments(), plan)
