"""A player and a robot node for each recording, and one server. It ends when they have."""

import signal

from launch.action import Action
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction
from launch.events.process import ProcessExited
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription

from mr_slam_descriptors.process import INTERRUPTED
from mr_slam_descriptors.ros.plan import launch_arguments, plan


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(each.name, default_value=each.default, description=each.meaning)
        for each in launch_arguments()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=_start)])


def _start(context: LaunchContext) -> list[Action]:
    return [
        ExecuteProcess(
            cmd=process.command,
            name=process.name,
            output="screen",
            sigterm_timeout="120",  # the server optimises and saves after Ctrl-C
            sigkill_timeout="120",
            on_exit=_check_exit,
        )
        for process in plan(context.launch_configurations)
    ]


def _check_exit(event: ProcessExited, _: LaunchContext) -> None:
    """Raising stops the other processes, and makes the launch's own exit status a failure."""
    if event.returncode not in (0, INTERRUPTED, -signal.SIGINT):
        raise RuntimeError(f"{event.process_name} failed; its error is above")
