"""The central server: uplink bytes in, corrections and maps out."""

from collections.abc import Iterable, Iterator

from mr_slam_descriptors.numerics.stage_timer import StageTimer
from mr_slam_descriptors.server.ingest.ingest import Ingest
from mr_slam_descriptors.server.log_follower import LogFollower
from mr_slam_descriptors.server.store.store import Store


class Server:
    """Ingest stores each message in the log, and the mapper follows that log.

    Normally `receive` does both. A `deferred` server only stores and acknowledges there, and one
    other thread calls `work` and whatever else reads or changes the maps.
    """

    def __init__(self, store: Store | None = None, deferred: bool = False) -> None:
        """Start from what `store` holds. Without one, the map is only in memory."""
        store = store or Store()
        self.ingest, self._ingest_stages = Ingest(store), StageTimer()
        self._follower, self._deferred = LogFollower(store, adjust_in_step=not deferred), deferred
        self.mapper = self._follower.mapper
        self._catch_up()

    @property
    def backlog(self) -> int:
        """The number of stored messages that have not been mapped yet."""
        return self._follower.backlog

    @property
    def cpu_s(self) -> dict[str, float]:
        """The CPU time so far, by stage."""
        return dict(self._ingest_stages.cpu_s) | self.mapper.stages.cpu_s

    def receive(self, sender: str, data: bytes, now_ns: int) -> bytes | None:
        """Take one message from the link to robot `sender`, and return the reply."""
        return self.receive_all([(sender, data)], now_ns)[0]

    def receive_all(self, batch: Iterable[tuple[str, bytes]], now_ns: int) -> list[bytes | None]:
        """Take a batch of messages. The replies exist only once all of it is on disk."""
        with self._ingest_stages("receiving"):
            accepted, stored = self.ingest.store_all(batch, now_ns)
        self._follower.offer(stored)
        self._catch_up()
        return [
            self.ingest.reply(each, self._follower.placement(each.session_id)) if each else None
            for each in accepted
        ]

    def work(self) -> bool:
        """Do the most urgent piece of mapping, and return whether there was any."""
        return self._follower.work()

    def optimise(self) -> None:
        """Adjust at once every region that has changed, without waiting for its turn."""
        self._follower.map_backlog()
        while self.mapper.improve(on_credit=False):
            self._follower.update_placements()

    def adjust(self) -> None:
        """Bundle-adjust every map to convergence, and save it. A map that has converged stays."""
        for _ in self.adjustment_steps():
            pass

    def adjustment_steps(self) -> Iterator[None]:
        """Do the work of `adjust`, and yield after each region."""
        self._follower.map_backlog()
        for _ in self.mapper.convergence_steps():
            self._follower.update_placements()
            yield
        self.save()

    def save(self) -> None:
        """Map what has been stored, and write snapshots, from which the store loads at once."""
        self._follower.map_backlog()
        self.ingest.save()
        self._follower.save()

    def _catch_up(self) -> None:
        while not self._deferred and self.work():
            pass
