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
from mr_slam_descriptors.results.tum import RobotFiles
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.runtime.process import become_worker, with_workers
from mr_slam_descriptors.sensors.measurements import Frame
from mr_slam_descriptors.server.server import Server

# Longer rounds spend less time on messages between processes, but delay the server's replies.
_ROUND_NS = 200_000_000
_TICK_NS = 100_000_000  # how often a robot gets the chance to send
# A reply comes this many rounds after the start of its message's round. So it comes 0.2 s or more
# after the last data that it rests on, as on a real network, and both sides can be busy at once.
_LEAD_ROUNDS = 2
# Frames that a robot cannot use do not advance its clock, so a round also ends after this many.
_MAX_FRAMES_PER_ROUND = 200


@dataclass(frozen=True)
class Round:
    """What a robot's process reports to the server's process after one round."""

    sent: list[bytes]  # uplink messages
    frames_read: int  # since the start of the recording
    done: bool  # the recording has ended, and the server has acknowledged every message
    failure: InputError | None


class Replay:
    """Feeds one robot from its recording, round by round."""

    def __init__(self, robot: Robot, recording: Recording, files: RobotFiles) -> None:
        self.robot, self._files = robot, files
        self._measurements = read_ahead(recording, robot.faults, robot.stages)
        self._reading, self._frames_read = True, 0

    def play_round(self, start_ns: int, replies: list[bytes], stopping: bool) -> Round:
        """Give the robot the server's replies and one round of data, and collect what it sends."""
        failure = None
        for reply in replies:
            self.robot.receive(reply)
        self._files.enter_map(self.robot.map_id)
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
        """Give the robot its measurements up to a time. Return whether there may be more."""
        frame_limit = self._frames_read + _MAX_FRAMES_PER_ROUND
        for measurement in self._measurements:
            if isinstance(measurement, Frame):
                self._frames_read += 1
            for estimate in self.robot.add(measurement):
                self._files.write(
                    estimate.stamp_ns, estimate.T_odom_imu, self.robot.map_id, self.robot.T_map_odom
                )
            if self.robot.duration_ns >= until_ns or self._frames_read >= frame_limit:
                return True
        return False


@contextmanager
def robot_processes(replays: Sequence[Replay]) -> Iterator[dict[str, Connection]]:
    """Start a process for each robot, and yield the pipe to each, by the robot's name.

    The processes are forked, so no other thread may be running yet.
    """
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
    """Carry messages between the robots and the server until every robot is done.

    If `stop` is set or a robot fails, all robots stop reading and deliver what they have. The first
    failure is returned. `on_frames` is told after each round how many frames have been read in all.
    """
    busy = dict(links)
    frames_read = dict.fromkeys(links, 0)
    failure = None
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
            own_replies = [next(replies) for _ in rounds[name].sent]
            if None in own_replies:
                raise InputError(f"the server refused {name}, for the reason above")
            with suppress(OSError):  # a process that has died is noticed in the next round
                link.send((own_replies, stop.is_set() or failure is not None))
        on_frames(sum(frames_read.values()))
    return failure


def _next_round(name: str, link: Connection) -> Round:
    try:
        return link.recv()
    except (EOFError, OSError):
        return Round(
            [], frames_read=0, done=True, failure=InputError(f"the process of {name} died")
        )


def _work(replay: Replay, link: Connection) -> None:
    """Run in a robot's process: play one round after another, until the parent kills it."""
    become_worker()
    for index in count():
        replies, stopping = link.recv() if index >= _LEAD_ROUNDS else ([], False)
        link.send(replay.play_round(index * _ROUND_NS, replies, stopping))
