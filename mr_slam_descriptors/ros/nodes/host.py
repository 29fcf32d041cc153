"""Runs a node as a process: start-up, parameters, logging, and an orderly end."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, TypeVar

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.experimental import EventsExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions

from mr_slam_descriptors.errors import as_input_error
from mr_slam_descriptors.runtime.process import limit_library_threads, stop_requests
from mr_slam_descriptors.settings import Settings, parse_value

Value = TypeVar("Value")

_WAIT_S = 0.02


class Host:
    """Callbacks only queue what arrives. The program's own loop does the work between spins."""

    def __init__(self, name: str, stop: threading.Event, overrides: Mapping[str, Any]) -> None:
        parameters = [Parameter(key, value=value) for key, value in overrides.items()]
        self.node, self.stop = Node(name, parameter_overrides=parameters), stop
        self._executor = EventsExecutor()  # a fifth of the default executor's cost per message
        self._executor.add_node(self.node)
        self._due_s: dict[str, float] = {}

    def spin(self) -> None:
        """Run one callback, or wait briefly for one."""
        self._executor.spin_once(timeout_sec=_WAIT_S)

    def inbox(self, kind: type, topic: str, qos: QoSProfile) -> deque[Any]:
        """Subscribe, and return the queue into which the messages go."""
        messages: deque[Any] = deque()
        self.node.create_subscription(kind, topic, lambda message: messages.append(message), qos)
        return messages

    def every(self, period_s: float, chore: str) -> bool:
        """Whether a period has passed since this last said so of `chore`."""
        now_s = time.monotonic()
        if now_s < self._due_s.setdefault(chore, now_s + period_s):
            return False
        self._due_s[chore] = now_s + period_s
        return True

    def parameter(self, name: str, default: Value) -> Value:
        """Typed by its default, so `rate:=2` serves as well as `rate:=2.0`."""
        return parse_value(name, self._declare(name, default), type(default))

    def names(self, name: str) -> list[str]:
        """A parameter that is a list of text, and empty by default."""
        value = self._declare(name, [""])
        return [str(each) for each in (value if isinstance(value, list) else [value]) if each]

    def settings(self) -> Settings:
        defaults = asdict(Settings())
        return Settings(**{name: self.parameter(name, value) for name, value in defaults.items()})

    def close(self) -> None:
        self._executor.shutdown()
        self.node.destroy_node()

    def _declare(self, name: str, default: Any) -> Any:
        descriptor = ParameterDescriptor(dynamic_typing=True, read_only=True)
        return self.node.declare_parameter(name, default, descriptor).value


class _RosLog(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


def run_hosted(name: str, program: Callable[[Host], None], overrides: Mapping[str, Any]) -> None:
    limit_library_threads()
    # With rclpy's own signal handlers, nothing could be published after Ctrl-C.
    with stop_requests() as stop:
        with as_input_error("--ros-args", RuntimeError):
            rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        host, log = Host(name, stop, overrides), logging.getLogger("mr_slam")
        log.handlers, log.propagate = [_RosLog(host.node)], False
        log.setLevel(logging.INFO)
        try:
            program(host)
        finally:
            host.close()
            rclpy.shutdown()
