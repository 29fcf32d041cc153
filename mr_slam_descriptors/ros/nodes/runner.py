"""Runs a node as a process: start-up, parameters, timers, logging and shutdown."""

import logging
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import pairwise
from typing import Any, TypeVar

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.experimental import EventsExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions
from rclpy.timer import Timer

from mr_slam_descriptors.errors import as_input_error
from mr_slam_descriptors.runtime.process import limit_library_threads, stop_requests
from mr_slam_descriptors.settings import RobotSettings, Settings, parse_value

Value = TypeVar("Value")

# The longest wait for a callback. A shorter one notices Ctrl-C sooner, and costs more CPU at rest.
_SPIN_TIMEOUT_S = 0.02


class NodeRunner:
    """An rclpy node with its executor, which the program spins from a loop of its own.

    The callbacks of subscriptions and timers only queue their work, which is done outside the
    executor. An InputError in that work thus ends the node with one line, not with a traceback.
    """

    def __init__(self, name: str, stop: threading.Event) -> None:
        self.node = Node(name, cli_args=_parameters_after_files(sys.argv))
        self.stop = stop  # set by Ctrl-C or SIGTERM
        self._executor = EventsExecutor()  # a fifth of the default executor's cost per message
        self._executor.add_node(self.node)
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._due_tasks: deque[Callable[[], None]] = deque()

    def spin_once(self) -> None:
        """Run one callback, or wait briefly for one. Then run the timers' tasks that are due."""
        self._executor.spin_once(timeout_sec=_SPIN_TIMEOUT_S)
        while self._due_tasks:
            self._due_tasks.popleft()()

    def subscribe(self, message_type: type, topic: str, qos: QoSProfile) -> deque[Any]:
        """Subscribe to a topic, and return the queue into which its messages go."""
        queue: deque[Any] = deque()
        self.node.create_subscription(
            message_type, topic, lambda message: queue.append(message), qos
        )
        return queue

    @contextmanager
    def timer(self, period_s: float, task: Callable[[], None]) -> Iterator[Timer]:
        """Run a task periodically for as long as the context lasts.

        The timer uses steady time, so it also runs under use_sim_time while /clock is silent.
        """
        timer = self.node.create_timer(
            period_s, lambda: self._due_tasks.append(task), clock=self._steady_clock
        )
        try:
            yield timer
        finally:
            timer.cancel()

    def parameter(self, name: str, default: Value) -> Value:
        """Declare a parameter, and return its value converted to the type of its default.

        The conversion lets `rate:=2` serve as well as `rate:=2.0`.
        """
        return parse_value(name, self._declare(name, default), type(default))

    def list_parameter(self, name: str) -> list[str]:
        """Declare a parameter that is a list of strings, empty by default, and return its value."""
        value = self._declare(name, [""])
        items = value if isinstance(value, list) else [value]
        return [str(item) for item in items if item]

    def settings(self) -> RobotSettings:
        """Declare a parameter for each setting, and return their values."""
        defaults = asdict(Settings())
        values = {name: self.parameter(name, default) for name, default in defaults.items()}
        return Settings(**values).for_one_robot()

    def close(self) -> None:
        self._executor.shutdown()
        self.node.destroy_node()

    def _declare(self, name: str, default: Any) -> Any:
        descriptor = ParameterDescriptor(dynamic_typing=True, read_only=True)
        return self.node.declare_parameter(name, default, descriptor).value


def _parameters_after_files(command_line: Sequence[str]) -> list[str]:
    """Return the `-p` options that follow the last parameter file, as a node's own arguments.

    ROS files each `-p` under the wildcard `/**`, so an entry for the node's name in an earlier
    file may beat it. A node's own arguments beat all others, and so a launch argument always wins.
    """
    options: list[str] = []
    for option, value in pairwise(command_line):
        if option == "--params-file":
            options.clear()
        elif option in ("-p", "--param"):
            options += [option, value]
    return ["--ros-args", *options]


class _RosLogHandler(logging.Handler):
    """Forwards the package's log records to the node's ROS logger."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


def run_node(name: str, program: Callable[[NodeRunner], None]) -> None:
    """Start ROS and a node of this name, run `program` with that node, and shut both down."""
    limit_library_threads()
    # With rclpy's own signal handlers, nothing could be published after Ctrl-C.
    with stop_requests() as stop:
        with as_input_error("--ros-args", RuntimeError):
            rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        runner = NodeRunner(name, stop)
        log = logging.getLogger("mr_slam")
        log.handlers = [_RosLogHandler(runner.node)]
        log.propagate = False
        log.setLevel(logging.INFO)
        try:
            program(runner)
        finally:
            runner.close()
            rclpy.shutdown()
