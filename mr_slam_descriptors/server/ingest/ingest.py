"""Checks uplink messages, stores them and acknowledges them. Mapping never holds this up."""

import threading
from collections.abc import Iterable, Iterator

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.bits import ProtocolError
from mr_slam_descriptors.protocol.codec import encode
from mr_slam_descriptors.protocol.records import UNPLACED, Correction, Placement, Uplink
from mr_slam_descriptors.server.ingest.gate import Gate, unpack
from mr_slam_descriptors.server.ingest.robot_record import Packet, RobotRecord
from mr_slam_descriptors.server.store.schema import INGEST, DamageError
from mr_slam_descriptors.server.store.store import Manifest, Store

# A restart decodes at most this many messages before it answers, which takes about a second.
_MESSAGES_PER_SNAPSHOT = 3000


class Ingest:
    def __init__(self, store: Store) -> None:
        """Start from the store's snapshot of the robots' records, and the log after it."""
        self.robots: dict[str, RobotRecord] = {}
        self.gate = Gate(self.robots)
        self.last_map_ids: dict[str, int] = {}  # the map that each robot was last told it is in
        self._store, self._saved_position = store, 0
        self._lock = threading.Lock()  # for `records` and `save`, which another thread may call
        self._interrupted = False
        try:
            if manifest := store.manifest(INGEST):
                self._saved_position, content = manifest.position, manifest.content
                self.robots.update(
                    {name: RobotRecord.from_json(each) for name, each in content["robots"].items()}
                )
                self.gate.model = content["model"]
        except DamageError as damage:
            store.report_damage(damage, "the robots' statistics are counted again from the log")
        for _, packet in read_log(store, self._saved_position):
            if packet:
                list(self._take(packet, from_log=True))
        for record in self.robots.values():
            record.finished = False  # it may come back

    def store_all(
        self, batch: Iterable[tuple[str, bytes]], now_ns: int
    ) -> tuple[list[Uplink | None], list[Uplink]]:
        """Check a batch, and put it on disk in one transaction.

        Return each message, or None if it was refused, and then those that the log has gained.
        """
        with self._lock:
            # The records count a message before it is on disk, so they are void after a failure.
            if self._interrupted:
                self._store.keep_on_disk()  # raises the store's own failure, if it had one
                raise InputError(f"{self._store.name}: a save was interrupted; open the map again")
            self._interrupted = True
            packets = [self.gate.admit(sender, data, now_ns) for sender, data in batch]
            due = [each for packet in packets if packet for each in self._take(packet)]
            self._store.append([each.data for each in due])
            self._interrupted = False
        if self._store.position - self._saved_position >= _MESSAGES_PER_SNAPSHOT:
            self.save()
        accepted = [packet.message if packet else None for packet in packets]
        return accepted, [each.message for each in due]

    def reply(self, message: Uplink, placement: Placement) -> bytes:
        """Acknowledge a message that `store_all` has accepted."""
        record, session = self.robots[message.robot], (message.boot_id, message.session)
        reply = encode(
            Correction(*session, record.received[session], record.early_bits(session), *placement)
        )
        record.downlink_bytes += len(reply)
        if placement.map_id != UNPLACED.map_id:
            self.last_map_ids[message.robot] = placement.map_id
        return reply

    def records(self) -> dict[str, RobotRecord]:
        """Return a copy of the robots' records."""
        with self._lock:
            described = {name: each.to_json() for name, each in self.robots.items()}
        return {name: RobotRecord.from_json(each) for name, each in described.items()}

    def save(self) -> None:
        """Write a snapshot of the records. Messages wait only while they are copied."""
        with self._lock:
            if self._interrupted:
                return
            robots = {name: each.to_json() for name, each in self.robots.items()}
            content = {"model": self.gate.model, "robots": robots}
            position = self._saved_position = self._store.position
        self._store.put_manifest(INGEST, Manifest(position, [], content))

    def _take(self, packet: Packet, from_log: bool = False) -> Iterator[Packet]:
        self.gate.learn_model(packet.message)
        if packet.message.robot not in self.robots:
            self.robots[packet.message.robot] = RobotRecord()
        return self.robots[packet.message.robot].take_in_order(packet, from_log)


def read_log(
    store: Store, after: int, until: int | None = None
) -> Iterator[tuple[int, Packet | None]]:
    """Yield each position of the log with its message, which is None if it is damaged."""
    for position, data in store.messages(after, until):
        try:
            yield position, unpack(data) if data else None
        except ProtocolError:
            yield position, None
