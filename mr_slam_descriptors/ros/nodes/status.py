"""Reports what a node is waiting for and what it has done, on /diagnostics and in its log."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from mr_slam_descriptors.ros.nodes.runner import NodeRunner
from mr_slam_descriptors.ros.topics import names

_PUBLISH_PERIOD_S = 1.0  # the usual rate of ROS diagnostics
_LOG_PERIOD_S = 6.0  # longer than DDS discovery, so that a normal start logs no warning

_log = logging.getLogger("mr_slam.status")


@dataclass(frozen=True)
class Status:
    """The state of a node at one moment."""

    waiting_for: Sequence[str]  # each completes the sentence "waiting for ..."
    values: Mapping[str, object] = field(default_factory=dict)  # by diagnostics key

    @property
    def text(self) -> str:
        if not self.waiting_for:
            return "running"
        return f"waiting for {'; and for '.join(self.waiting_for)}"


class StatusReporter:
    """Publishes a node's status periodically, and logs it while the node waits for something."""

    def __init__(self, runner: NodeRunner) -> None:
        self._runner = runner
        self._publisher = runner.node.create_publisher(DiagnosticArray, names.DIAGNOSTICS, 10)

    @contextmanager
    def reporting(self, current_status: Callable[[], Status]) -> Iterator[None]:
        """Report what `current_status` returns, for as long as the context lasts."""
        with (
            self._runner.timer(_PUBLISH_PERIOD_S, lambda: self._publish(current_status())),
            self._runner.timer(_LOG_PERIOD_S, lambda: _warn_if_waiting(current_status())),
        ):
            yield

    def _publish(self, status: Status) -> None:
        node = self._runner.node
        diagnostic = DiagnosticStatus(
            level=DiagnosticStatus.WARN if status.waiting_for else DiagnosticStatus.OK,
            name=f"mr_slam: {node.get_fully_qualified_name()[1:].replace('/', ' ')}",
            hardware_id=node.get_namespace(),
            message=status.text,
            values=[KeyValue(key=str(key), value=str(n)) for key, n in status.values.items()],
        )
        message = DiagnosticArray(status=[diagnostic])
        message.header.stamp = node.get_clock().now().to_msg()
        self._publisher.publish(message)


def _warn_if_waiting(status: Status) -> None:
    if status.waiting_for:
        _log.warning(status.text)
