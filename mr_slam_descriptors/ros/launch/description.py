"""Turns a list of processes into a launch description. Only this module needs ROS's `launch`."""

import signal
from collections.abc import Callable, Mapping, Sequence

from launch.action import Action
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction
from launch.events.process import ProcessExited
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription

from mr_slam_descriptors.ros.launch.processes import Argument, Process
from mr_slam_descriptors.runtime.process import INTERRUPTED

# After Ctrl-C the server still runs bundle adjustment and writes results, which may take minutes.
_SHUTDOWN_TIMEOUT_S = "600"


def describe(
    arguments: Sequence[Argument], list_processes: Callable[[Mapping[str, str]], list[Process]]
) -> LaunchDescription:
    """Declare the launch arguments, and start the processes that their values call for."""

    def start(context: LaunchContext) -> list[Action]:
        return [
            ExecuteProcess(
                cmd=process.command,
                name=process.name,
                output="screen",
                sigterm_timeout=_SHUTDOWN_TIMEOUT_S,
                sigkill_timeout=_SHUTDOWN_TIMEOUT_S,
                on_exit=_check_exit if process.required else None,
            )
            for process in list_processes(context.launch_configurations)
        ]

    declared = [
        DeclareLaunchArgument(each.name, default_value=each.default, description=each.description)
        for each in arguments
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _check_exit(event: ProcessExited, _: LaunchContext) -> None:
    """Raise an error if a process has failed, which stops the others and fails the launch."""
    if event.returncode not in (0, INTERRUPTED, -signal.SIGINT):
        raise RuntimeError(f"{event.process_name} failed; its error is above")
