"""Reads the messages of a bag's files, in the order in which they were recorded.

A bag's own type definitions are not used. The few types that we read are alike in every release of
ROS 1, and of ROS 2, while a definition that rosbags cannot parse would refuse the whole bag.

Messages come in the order of their log times, because a converter may write one topic after
another. If the log times of a topic step back, the recorder's clock was set, and only the order
within the file is true.
"""

import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import apsw
import yaml
from rosbags import rosbag1
from rosbags.interfaces import Connection
from rosbags.rosbag2.reader import zstd  # type: ignore[attr-defined]
from rosbags.rosbag2.storage_mcap import McapReader, Schema

from mr_slam_descriptors.errors import as_input_error
from mr_slam_descriptors.recordings.bag_topics import absolute
from mr_slam_descriptors.recordings.clock import clock_steps

# A recorder's threads make MCAP chunks overlap in time by less than this. A larger overlap may be a
# step of the clock, and costs one more pass over the file to find out.
_CHUNK_OVERLAP_NS = 100_000_000


class Topic(NamedTuple):
    """A topic as one of a bag's files lists it."""

    name: str  # absolute
    type_name: str
    message_count: int


class _Ros1File:
    """Reads a ROS 1 `.bag` file."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._reader = stack.enter_context(rosbag1.Reader(path))
        self.topics = _topics(self._reader.connections)

    def read(self, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
        wanted, indexes = _on_topics(self._reader.connections, names), self._reader.indexes
        if not wanted:  # rosbags would read every topic
            return
        entries = [(entry, each.id) for each in wanted for entry in indexes[each.id]]
        entries.sort(key=lambda pair: (pair[0].chunk_pos, pair[0].offset))
        if _steps_back((key, entry.time) for entry, key in entries):
            # rosbags merges the connections' indexes by time, but follows a lone one as it is.
            # So all the entries, in file order, become the index of the first connection.
            wanted = wanted[:1]
            indexes[wanted[0].id] = [entry for entry, _ in entries]
        for connection, _, data in self._reader.messages(wanted):
            yield absolute(connection.topic), data


class _SqliteFile:
    """Reads a `.db3` file of a ROS 2 bag."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        uri = f"{path.absolute().as_uri()}?immutable=1"
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        self._db = stack.enter_context(closing(apsw.Connection(uri, flags=flags)))
        counts = dict(self._db.execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
        rows = self._db.execute("SELECT id, name, type FROM topics").fetchall()
        self._names = {key: absolute(str(name)) for key, name, _ in rows}
        self.topics = [
            Topic(self._names[key], str(kind), counts.get(key, 0)) for key, _, kind in rows
        ]

    def read(self, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
        keys = [key for key, name in self._names.items() if name in names]
        query = f"FROM messages WHERE topic_id IN ({','.join('?' * len(keys))}) ORDER BY"
        log_times = self._db.execute(f"SELECT topic_id, timestamp {query} id", keys)
        order = "id" if _steps_back(log_times) else "timestamp"
        for key, data in self._db.execute(f"SELECT topic_id, data {query} {order}", keys):
            yield self._names[key], data


class _SchemasWithoutEncoding(dict[int, Schema]):
    """A table of MCAP schemas that blanks each schema's encoding.

    rosbags raises KeyError for an encoding that it does not know, but accepts a blank one.
    """

    def __setitem__(self, key: int, schema: Schema) -> None:
        super().__setitem__(key, schema._replace(encoding=""))


class _McapFile:
    """Reads an `.mcap` file of a ROS 2 bag."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._reader = McapReader(path)
        self._reader.schemas = _SchemasWithoutEncoding()
        self._reader.open()
        stack.callback(self._reader.close)
        self.topics = _topics(self._reader.connections)

    def read(self, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
        reader, wanted = self._reader, _on_topics(self._reader.connections, names)
        chunks = sorted(reader.chunks, key=attrgetter("chunk_start_offset"))
        may_step_back = len(chunks) == 1 or any(
            later.message_start_time < earlier.message_end_time - _CHUNK_OVERLAP_NS
            for earlier, later in pairwise(chunks)
        )
        log_times = ((each.id, log_ns) for each, log_ns, _ in reader.messages_scan(wanted))
        in_file_order = not chunks or (may_step_back and _steps_back(log_times))
        read_messages = reader.messages_scan if in_file_order else reader.messages
        for connection, _, data in read_messages(wanted):
            yield absolute(connection.topic), data


class BagStorage:
    """Reads the files of one bag in turn. They stay open until `stack` is closed."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        paths, self._compression = [path], ""
        if path.is_dir():
            paths, self._compression = _listed_files(path)
        if self._compression == "file":
            folder = Path(stack.enter_context(TemporaryDirectory()))
            paths = [_decompress(each, folder / each.stem) for each in paths]
        readers = {".bag": _Ros1File, ".mcap": _McapFile}
        self._files: list[Any] = [
            readers.get(each.suffix, _SqliteFile)(each, stack) for each in paths
        ]
        self.topics: list[Topic] = [topic for file in self._files for topic in file.topics]

    def read(self, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Yield each serialised message on these absolute topics, with its topic."""
        for file in self._files:
            for name, data in file.read(names):
                yield name, zstd.decompress(data) if self._compression == "message" else data


@contextmanager
def open_storage(path: Path) -> Iterator[BagStorage]:
    with ExitStack() as stack:
        yield BagStorage(path, stack)


def _listed_files(folder: Path) -> tuple[list[Path], str]:
    """Return a ROS 2 bag's files, and its compression mode: `file`, `message` or none."""
    path = folder / "metadata.yaml"
    with as_input_error(
        f"{path}: unreadable bag", yaml.YAMLError, KeyError, TypeError, AttributeError
    ):
        metadata = yaml.safe_load(path.read_bytes())["rosbag2_bagfile_information"]
        paths = [folder / Path(name).name for name in metadata["relative_file_paths"]]
        compression = (metadata.get("compression_mode") or "").lower()
    if missing := [each.name for each in paths if not each.is_file()]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    return paths, compression


def _decompress(path: Path, target: Path) -> Path:
    with zstd.open(path, "rb") as packed, target.open("wb") as plain:
        shutil.copyfileobj(packed, plain)
    return target


def _topics(connections: Iterable[Connection]) -> list[Topic]:
    return [Topic(absolute(each.topic), each.msgtype, each.msgcount) for each in connections]


def _on_topics(connections: Iterable[Connection], names: Collection[str]) -> list[Connection]:
    return [each for each in connections if absolute(each.topic) in names]


def _steps_back(log_times: Iterable[Any]) -> bool:
    """Return whether any topic's clock steps back, given (topic, log time) in file order."""
    by_topic = defaultdict(list)
    for topic, log_ns in log_times:
        by_topic[topic].append(log_ns)
    return any(map(clock_steps, by_topic.values()))
