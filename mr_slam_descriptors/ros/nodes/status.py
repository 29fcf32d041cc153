"""What a node is waiting for and has done, in its log and on /diagnostics."""

import logging
from collections.abc import Mapping, Sequence

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from mr_slam_descriptors.ros.nodes.host import Host
from mr_slam_descriptors.ros.topics import names

_PERIOD_S, _LOG_PERIOD_S = 1.0, 4.0

_log = logging.getLogger("mr_slam.status")


class Status:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._publisher = host.node.create_publisher(DiagnosticArray, names.DIAGNOSTICS, 10)

    @property
    def due(self) -> bool:
        return self._host.every(_PERIOD_S, "status")

    def report(self, waiting_for: Sequence[str], figures: Mapping[str, object]) -> None:
        node, text = self._host.node, f"waiting for {'; and for '.join(waiting_for)}"
        if self._host.every(_LOG_PERIOD_S, "status in the log") and waiting_for:
            _log.warning(text)
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if waiting_for else DiagnosticStatus.OK,
            name=f"mr_slam: {node.get_fully_qualified_name()[1:].replace('/', ' ')}",
            hardware_id=node.get_namespace(),
            message=text if waiting_for else "running",
            values=[KeyValue(key=str(key), value=str(value)) for key, value in figures.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = node.get_clock().now().to_msg()
        self._publisher.publish(message)
