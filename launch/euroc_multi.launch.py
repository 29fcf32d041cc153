"""Starts a player and a robot node for each recording, and one server. It ends when they do."""

from launch.launch_description import LaunchDescription

from mr_slam_descriptors.ros.launch.description import describe
from mr_slam_descriptors.ros.launch.euroc import euroc_processes, launch_arguments


def generate_launch_description() -> LaunchDescription:
    return describe(launch_arguments(), euroc_processes)
