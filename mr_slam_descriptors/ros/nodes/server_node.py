"""The server node. It carries on from the map in its output folder, if there is one."""

import time
from collections.abc import Mapping
from pathlib import Path

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.numerics.geometry import Trajectory
from mr_slam_descriptors.protocol.records import check_name
from mr_slam_descriptors.recordings.names import name_recordings
from mr_slam_descriptors.recordings.truth import read_truths
from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.results.saving import live_server
from mr_slam_descriptors.results.summary import Summary
from mr_slam_descriptors.results.table import print_summary, require_a_map
from mr_slam_descriptors.results.tum import LiveFiles
from mr_slam_descriptors.ros.nodes.runner import NodeRunner
from mr_slam_descriptors.ros.nodes.services import trigger_services
from mr_slam_descriptors.ros.nodes.status import Status, StatusReporter
from mr_slam_descriptors.ros.topics import names
from mr_slam_descriptors.ros.topics.fleet_links import FleetLinks
from mr_slam_descriptors.ros.topics.live_view import LiveView
from mr_slam_descriptors.runtime.mapping_thread import MappingThread
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store

# After Ctrl-C the server waits this long for the last keyframes of robots that were stopped too.
_GRACE_S = 2.0
# A robot repeats its end-of-stream message if the reply is lost, so the server outwaits that.
_LINGER_S = 2.5
# A shorter period links a new robot sooner, and reads the ROS graph more often.
_DISCOVERY_PERIOD_S = 0.5


def run(runner: NodeRunner) -> None:
    listed = list(map(check_name, runner.list_parameter("robots")))
    truths = read_truths(name_recordings(runner.list_parameter("score_against")))
    folder = Path(runner.parameter("output", "") or "results/fleet").expanduser()
    map_file, overwrite = runner.parameter("map", ""), runner.parameter("overwrite", False)
    saved_map = Path(map_file).expanduser() if map_file else None
    with live_server(folder, listed, overwrite, saved_map) as (server, store):
        robots = [*listed, *server.ingest.robots]
        unknown = [name for name in truths if name not in robots]
        if listed and unknown:
            raise InputError(
                f"score_against names {unknown[0]}, but the robots are {', '.join(robots)}"
            )
        ServerNode(runner, server, store, listed, folder, truths).run()


class ServerNode:
    """Connects a `Server` to the robots' topics, to its services and to the live view."""

    def __init__(
        self,
        runner: NodeRunner,
        server: Server,
        store: Store,
        listed: list[str],
        folder: Path,
        truths: Mapping[str, Trajectory],
    ) -> None:
        self._runner, self._server, self._store = runner, server, store
        self._folder, self._truths = folder, truths
        self._exit_when_done = runner.parameter("exit_when_done", False)
        self._links = FleetLinks(runner, server, listed)
        self._reporter = StatusReporter(runner)
        self._mapping = MappingThread(server)
        self._view = LiveView(runner, server)
        self._live_files = LiveFiles(folder)

    def run(self) -> None:
        """Serve until the fleet is done or the node is stopped, then write the results."""
        mapping = self._mapping
        services = {
            names.SAVE: lambda: mapping.submit(self._save).result(),
            names.ADJUST: lambda: mapping.submit(mapping.request_adjustment).result(),
        }
        with trigger_services(self._runner.node, services):
            self._serve()
            self._server.adjust()
            self._view.publish()
            summary = self._write_results()
        print_summary(summary, self._folder)
        if not self._runner.stop.is_set():
            require_a_map(summary)

    def _serve(self) -> None:
        with (
            self._mapping.running(),
            self._runner.timer(_DISCOVERY_PERIOD_S, self._links.discover),
            self._runner.timer(_DISCOVERY_PERIOD_S, self._store.keep_on_disk),
            self._view.publishing(self._mapping),
            self._reporter.reporting(self._status),
        ):
            while not self._runner.stop.is_set() and not self._should_exit():
                self._links.exchange()
                self._mapping.check()
            deadline_s = time.monotonic() + _GRACE_S
            while not self._all_finished() and time.monotonic() < deadline_s:
                self._links.exchange()

    def _should_exit(self) -> bool:
        """Return whether `exit_when_done` is set, and all robots have finished and gone quiet."""
        if not self._exit_when_done or not self._all_finished():
            return False
        return time.monotonic() > self._links.last_message_s + _LINGER_S

    def _all_finished(self) -> bool:
        """Return whether there are robots, and each has sent its end-of-stream message."""
        records, linked = self._server.ingest.robots, self._links.downlinks
        return bool(linked) and all(name in records and records[name].finished for name in linked)

    def _status(self) -> Status:
        server, linked = self._server, self._links.downlinks
        waiting_for = []
        if not linked:
            waiting_for.append(f"robots, on {self._links.topic_pattern}")
        if silent := [name for name in linked if name not in server.ingest.robots]:
            waiting_for.append(f"the first keyframe of {', '.join(silent)}")
        # The mapping thread may be changing these tables, which at worst makes a count lag.
        atlas, accepted = server.mapper.atlas, server.mapper.counts.accepted
        values = {
            "robots": len(server.ingest.robots),
            "maps": len(set(atlas.sessions["map"].tolist())),
            "keyframes": int(atlas.sessions["keyframes"].sum()),
            "map_keyframes": len(atlas.keyframes),
            "unmapped_messages": server.backlog,
            "loops": accepted,
            "refused_messages": server.ingest.gate.refusals.total(),
        }
        return Status(waiting_for, values)

    def _save(self) -> str:
        self._server.save()
        self._write_results()
        return f"the results so far are in {self._folder.absolute()}"

    def _write_results(self) -> Summary:
        live = self._live_files.read(self._truths)
        return write_results(self._folder, self._server, self._truths, live)
