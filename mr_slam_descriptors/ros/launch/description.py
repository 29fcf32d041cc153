"""Turns a plan into a launch description. This alone needs ROS's `launch`."""

import signal
from collections.abc import Callable, Mapping, Sequence

from launch.action import Action
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction
from launch.events.process import ProcessExited
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription

from mr_slam_descriptors.ros.launch.processes import Argument, Process
from mr_slam_descriptors.runtime.process import INTERRUPTED


def describe(
    arguments: Sequence[Argument], plan: Callable[[Mapping[str, str]], list[Process]]
) -> LaunchDescription:
    def start(context: LaunchContext) -> list[Action]:
        return [
            ExecuteProcess(
                cmd=process.command,
                name=process.name,
                output="screen",
                sigterm_timeout="600",  # the server adjusts and writes results after Ctrl-C
                sigkill_timeout="600",
                on_exit=_check_exit if process.required else None,
            )
            for process in plan(context.launch_configurations)
        ]

    declared = [
        DeclareLaunchArgument(each.name, default_value=each.default, description=each.meaning)
        for each in arguments
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _check_exit(event: ProcessExited, _: LaunchContext) -> None:
    """Raising stops the other processes, and makes the launch's own exit status a failure."""
    if event.returncode not in (0, INTERRUPTED, -signal.SIGINT):
        raise RuntimeError(f"{event.process_name} failed; its error is above")
