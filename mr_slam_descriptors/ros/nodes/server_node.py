"""The server node. It carries on from the map in its output folder, if there is one."""

import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from std_srvs.srv import Trigger

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.numerics.geometry import Trajectory
from mr_slam_descriptors.protocol.records import check_name
from mr_slam_descriptors.recordings.names import name_recordings
from mr_slam_descriptors.recordings.truth import read_truths
from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.results.saving import live_server
from mr_slam_descriptors.results.table import print_summary, require_a_map
from mr_slam_descriptors.ros.nodes.host import Host
from mr_slam_descriptors.ros.nodes.status import Status
from mr_slam_descriptors.ros.topics import names
from mr_slam_descriptors.ros.topics.fleet_links import FleetLinks
from mr_slam_descriptors.ros.topics.live_view import LiveView
from mr_slam_descriptors.runtime.background import Background
from mr_slam_descriptors.server.ingest.store import Store
from mr_slam_descriptors.server.server import Server

_GRACE_S = 2.0  # after Ctrl-C, for the last keyframes of robots that it stopped too
_LINGER_S = 2.5

_log = logging.getLogger("mr_slam.server")


def run(host: Host) -> None:
    listed = list(map(check_name, host.names("robots")))
    truths = read_truths(name_recordings(host.names("score_against")))
    folder = Path(host.parameter("output", "") or "results/fleet").expanduser()
    given, overwrite = host.parameter("map", ""), host.parameter("overwrite", False)
    saved_map = Path(given).expanduser() if given else None
    with live_server(folder, listed, overwrite, saved_map) as (server, store):
        robots = [*listed, *server.robots]
        if listed and (strangers := [name for name in truths if name not in robots]):
            raise InputError(
                f"score_against names {strangers[0]}, but the robots are {', '.join(robots)}"
            )
        ServerNode(host, server, store, listed, folder, truths).run()


class ServerNode:
    def __init__(
        self,
        host: Host,
        server: Server,
        store: Store,
        listed: list[str],
        folder: Path,
        truths: Mapping[str, Trajectory],
    ) -> None:
        self._host, self._server, self._store = host, server, store
        self._folder, self._truths = folder, truths
        self._exit_when_done = host.parameter("exit_when_done", False)
        self._links, self._status = FleetLinks(host, server, listed), Status(host)
        self._view, self._background = LiveView(host.node, server), Background(server)
        self._offer(names.SAVE, self._save)
        self._offer(names.ADJUST, self._adjust)
        self._serving = True

    def run(self) -> None:
        self._serve()
        self._serving, deadline_s = False, time.monotonic() + _GRACE_S
        while not self._all_finished() and time.monotonic() < deadline_s:
            self._links.exchange()
        self._server.optimise()
        self._server.adjust()
        self._view.publish()
        summary = write_results(self._folder, self._server, self._truths)
        print_summary(summary, self._folder)
        if not self._host.stop.is_set():
            require_a_map(summary)

    def _serve(self) -> None:
        host = self._host
        with self._background.running():
            while not host.stop.is_set() and not (self._exit_when_done and self._is_done()):
                self._links.exchange()
                if host.every(0.5, "discover"):
                    self._links.discover()
                    self._store.keep_on_disk()
                self._background.poll()
                self._view.poll()
                if self._status.due:
                    self._report()

    def _is_done(self) -> bool:
        """It lingers, as a robot sends its farewell again if the answer was lost."""
        return self._all_finished() and time.monotonic() > self._links.heard_s + _LINGER_S

    def _all_finished(self) -> bool:
        members, expected = self._server.robots, self._links.downlinks
        return bool(expected) and all(
            name in members and members[name].finished for name in expected
        )

    def _report(self) -> None:
        server, linked = self._server, self._links.downlinks
        waiting_for = [f"robots, on {self._links.pattern}"] * (not linked)
        if unheard := [name for name in linked if name not in server.robots]:
            waiting_for.append(f"the first keyframe of {', '.join(unheard)}")
        mapped = [session for session in server.sessions if session.keyframes]
        figures = {
            "robots": len(server.robots),
            "maps": len({server.map_id(session) for session in mapped}),
            "keyframes": sum(len(session.keyframes) for session in mapped),
            "loops": len(server.atlas.accepted),
            "refused_messages": server.gate.refusals.total(),
        }
        self._status.report(waiting_for, figures)

    def _save(self) -> str:
        write_results(self._folder, self._server, self._truths)
        return f"the results so far are in {self._folder.absolute()}"

    def _adjust(self) -> str:
        if not self._serving:
            raise InputError("the server is ending, and adjusts as it does")
        return self._background.request_adjustment()

    def _offer(self, service: str, action: Callable[[], str]) -> None:
        def answer(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            try:
                response.message, response.success = action(), True
            except InputError as error:
                response.message = str(error)
            _log.info(response.message)
            return response

        self._host.node.create_service(Trigger, service, answer)
