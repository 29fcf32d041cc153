"""Feeds the mapper from the store's log, and saves and loads the map."""

import logging
from collections import deque
from collections.abc import Sequence

from mr_slam_descriptors.protocol.records import UNPLACED, Placement, SessionId, Uplink
from mr_slam_descriptors.server.ingest.ingest import read_log
from mr_slam_descriptors.server.map.stream import SessionStream
from mr_slam_descriptors.server.mapper import Mapper
from mr_slam_descriptors.server.store import frames
from mr_slam_descriptors.server.store.map_snapshot import LayoutError, MapSnapshots
from mr_slam_descriptors.server.store.schema import DamageError
from mr_slam_descriptors.server.store.store import Store

# A restart maps at most this many messages again. A snapshot's cost grows with the map, so a large
# map waits for one message for each few of its keyframes.
_MESSAGES_PER_SNAPSHOT, _KEYFRAMES_PER_MESSAGE = 3000, 4
_MAX_DECODED = 3000  # messages that wait in memory; a mapper that is further behind reads the log
_HURRIED_BACKLOG = 200  # messages, which is half a second of mapping
_VERIFIED_AT_ONCE = 5000  # messages, which takes a few hundredths of a second

_log = logging.getLogger("mr_slam.server")


class LogFollower:
    """The receiving thread calls only `offer`, `placement` and `backlog`."""

    def __init__(self, store: Store, adjust_in_step: bool) -> None:
        """Load the store's snapshot of the map. The log after it is mapped by `work`.

        With `adjust_in_step`, bundle adjustment takes its turn between messages, so that results do
        not depend on timing. Otherwise it waits until no message does.
        """
        self._store, self._adjust_in_step = store, adjust_in_step
        self.mapper, position = _load_mapper(store)
        saved_frames = frames.load_frames(store)
        self._frames_to_restore = None if position else saved_frames
        self._loading = True
        # These are positions in the log.
        self._mapped: int = position
        self._saved: int = position
        self._verified, self._loaded, self._end_when_loaded = 0, position, store.position
        self._decoded: deque[tuple[int, Uplink]] = deque()  # each with its position
        # By robot: its last session, and where that lies. Entries are replaced, never changed.
        self._placements: dict[str, tuple[SessionId, Placement]] = {}

    @property
    def backlog(self) -> int:
        return self._store.position - self._mapped

    def offer(self, stored: Sequence[Uplink]) -> None:
        """Take the newest messages of the log, which saves reading and decoding them again."""
        if self.backlog <= _MAX_DECODED:
            self._decoded.extend(enumerate(stored, start=self._store.position - len(stored) + 1))

    def placement(self, session_id: SessionId) -> Placement:
        known_id, placement = self._placements.get(session_id.robot, (None, UNPLACED))
        return placement if known_id == session_id else UNPLACED

    def work(self) -> bool:
        """Do the most urgent piece of mapping, and return whether there was any."""
        if self._loading and self._mapped >= self._end_when_loaded:
            self._finish_loading()
        elif self.backlog:
            self._map_next()
        elif self._verified < self._loaded:
            self._verify_more()
        elif not self._adjust_in_step and self.mapper.improve(on_credit=True):
            self.update_placements()
        else:
            return False
        return True

    def map_backlog(self) -> None:
        """Map every message that has been stored so far."""
        end = self._store.position
        while self._loading or self._mapped < end:
            self.work()

    def update_placements(self) -> None:
        for robot, (session_id, _) in self._placements.items():
            self._placements[robot] = session_id, self.mapper.placement(session_id)

    def save(self) -> None:
        """Write a snapshot of the map, unless it is being built again and is not in its frame."""
        if not self._frames_to_restore:
            with self.mapper.stages("saving"):
                self.mapper.snapshots.save(self._mapped, *self.mapper.describe())
                frames.save_frames(
                    self._store, self._mapped, self.mapper.atlas, self.mapper.session_ids
                )
            self._saved = self._mapped

    def _finish_loading(self) -> None:
        """Start giving placements. Those of an earlier time would have made the robots jump."""
        if self._frames_to_restore:
            for _ in self.mapper.convergence_steps():
                pass
            frames.restore_frames(
                self.mapper.atlas, self.mapper.session_ids, self._frames_to_restore
            )
            self._frames_to_restore = None
            self.save()
        self._loading = False
        self._placements = {each.robot: (each, UNPLACED) for each in self.mapper.session_ids}
        self.update_placements()

    def _map_next(self) -> None:
        position = self._mapped + 1
        if message := self._message_at(position):
            self._map(message)
        else:
            self._store.report_damage(f"message {position}", "that keyframe is lost")
        self._mapped = position
        for_its_size = len(self.mapper.atlas.keyframes) // _KEYFRAMES_PER_MESSAGE
        if position - self._saved >= max(_MESSAGES_PER_SNAPSHOT, for_its_size):
            self.save()

    def _message_at(self, position: int) -> Uplink | None:
        """Return a message of the log, or None if it is damaged."""
        while self._decoded and self._decoded[0][0] <= position:
            offered_position, message = self._decoded.popleft()
            if offered_position == position:  # an earlier one was mapped before it was offered
                return message
        _, packet = next(read_log(self._store, position - 1, position))
        return packet.message if packet else None

    def _map(self, message: Uplink) -> None:
        maps_before = self.mapper.atlas.sessions["map"].copy()
        live = not (self._adjust_in_step or self._loading)
        hurried = live and self.backlog > _HURRIED_BACKLOG
        self.mapper.add(message, hurried)
        moved = (maps_before != self.mapper.atlas.sessions["map"][: len(maps_before)]).any()
        # The map was adjusted before the restart, so the robots would jump without this.
        if not live:
            moved |= self.mapper.improve(on_credit=True)
        if not self._loading:
            self._placements[message.robot] = (
                message.session_id,
                self.mapper.placement(message.session_id),
            )
        if moved:
            self.update_placements()

    def _verify_more(self) -> None:
        """Check the checksums of messages that the loaded map already includes."""
        until = min(self._verified + _VERIFIED_AT_ONCE, self._loaded)
        for position, data in self._store.messages(self._verified, until):
            if data is None:
                self._store.report_damage(
                    f"message {position}", "the map has that keyframe already"
                )
        self._verified = until


def _load_mapper(store: Store) -> tuple[Mapper, int]:
    """Return a mapper with the store's snapshot or else an empty one, and its place in the log."""
    empty = Mapper(snapshots := MapSnapshots(store))
    state, arrays = empty.describe()
    snapshots.expect(state, arrays | SessionStream().arrays("stream "))
    try:
        if loaded := snapshots.load():
            position, state, arrays = loaded
            return Mapper(snapshots, state, arrays), position
    except DamageError as damage:
        store.report_damage(damage, "the map is built again from its log")
    except LayoutError:
        _log.warning("%s was saved by another release; it is built again from its log", store.name)
    return empty, 0
