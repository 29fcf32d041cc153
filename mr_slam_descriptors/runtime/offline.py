"""Runs a fleet and its server over recordings, as fast as the cores allow.

Each robot is a process, which works through rounds of recorded time a little ahead of the server.
Their bytes cross in a fixed order, so the results do not depend on the machine's speed or cores.
"""

import multiprocessing
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from multiprocessing.connection import Connection

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.read_ahead import read_ahead
from mr_slam_descriptors.recordings.recording import Recording
from mr_slam_descriptors.results.output import OdometryFile
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.runtime.process import become_worker, with_workers
from mr_slam_descriptors.sensors.measurements import Frame
from mr_slam_descriptors.server.server import Server

_ROUND_NS = 500_000_000
_TICK_NS = 100_000_000
_LEAD_ROUNDS = 3  # with more, a robot would lose patience and send again
_MAX_FRAMES_PER_ROUND = 200  # ends a round whose frames cannot be used


@dataclass(frozen=True)
class Round:
    sent: list[bytes]
    frames_read: int  # so far
    done: bool
    failure: InputError | None


class Replay:
    """One robot, fed from its recording."""

    def __init__(self, robot: Robot, recording: Recording, odometry: OdometryFile) -> None:
        self.robot, self._odometry = robot, odometry
        self._measurements = read_ahead(recording, robot.faults, robot.stages)
        self._reading, self._frames_read = True, 0

    def play_round(self, start_ns: int, replies: list[bytes], stopping: bool) -> Round:
        failure = None
        for reply in replies:
            self.robot.receive(reply)
        if self._reading:
            try:
                self._reading = not stopping and self._feed(start_ns + _ROUND_NS)
            except InputError as error:
                self._reading, failure = False, error
            if not self._reading:
                self.robot.finish()
        ticks_ns = range(start_ns, start_ns + _ROUND_NS, _TICK_NS)
        sent = [data for now_ns in ticks_ns if (data := self.robot.tick(now_ns))]
        done = not (self._reading or self.robot.unacknowledged)
        return Round(sent, self._frames_read, done, failure)

    def _feed(self, until_ns: int) -> bool:
        """Give the robot its measurements so far. Returns whether there may be more."""
        most = self._frames_read + _MAX_FRAMES_PER_ROUND
        for measurement in self._measurements:
            self._frames_read += isinstance(measurement, Frame)
            for estimate in self.robot.add(measurement):
                self._odometry.write(estimate.stamp_ns, estimate.T_odom_imu)
            if self.robot.duration_ns >= until_ns or self._frames_read >= most:
                return True
        return False


@contextmanager
def started(replays: Sequence[Replay]) -> Iterator[dict[str, Connection]]:
    """A link to each one's process. They are forked, so no other thread may be running yet."""
    fork, links = multiprocessing.get_context("fork"), {}
    with with_workers(), ExitStack() as stack:
        for replay in replays:
            links[replay.robot.name], far_end = fork.Pipe()
            worker = fork.Process(target=_work, args=(replay, far_end))
            worker.start()
            far_end.close()
            stack.callback(worker.join)
            stack.callback(worker.kill)
        yield links


def run_fleet(
    links: dict[str, Connection],
    server: Server,
    stop: threading.Event,
    on_frames: Callable[[int], None],
) -> InputError | None:
    """Play to the end, or until `stop` is set or a robot fails, whose error it then returns."""
    busy, frames_read, failure = dict(links), dict.fromkeys(links, 0), None
    for index in count():
        rounds = {name: _next_round(name, link) for name, link in busy.items()}
        for name, each in rounds.items():
            frames_read[name] = max(frames_read[name], each.frames_read)
            failure = failure or each.failure
        busy = {name: link for name, link in busy.items() if not rounds[name].done}
        if not busy:
            break
        batch = [(name, data) for name in busy for data in rounds[name].sent]
        replies = iter(server.receive_all(batch, index * _ROUND_NS))
        for name, link in busy.items():
            if None in (own := [next(replies) for _ in rounds[name].sent]):
                raise InputError(f"the server refused {name}, for the reason above")
            with suppress(OSError):  # its end shows in the next round
                link.send((own, stop.is_set() or bool(failure)))
        server.keep_up()
        on_frames(sum(frames_read.values()))
    server.optimise()
    return failure


def _next_round(name: str, link: Connection) -> Round:
    try:
        return link.recv()
    except (EOFError, OSError):
        return Round([], 0, True, InputError(f"the process of {name} died"))


def _work(replay: Replay, link: Connection) -> None:
    become_worker()
    for index in count():
        replies, stopping = link.recv() if index >= _LEAD_ROUNDS else ([], False)
        link.send(replay.play_round(index * _ROUND_NS, replies, stopping))
