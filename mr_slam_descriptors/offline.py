"""Runs a fleet and its server over recordings, as fast as the cores allow.

Robots work in parallel for a round of recorded time, and then their bytes cross in a fixed
order. So the results do not depend on the machine's speed or cores.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.evaluation.output import OdometryFile
from mr_slam_descriptors.recordings.recording import Recording, timed
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.sensors import Frame
from mr_slam_descriptors.server.server import Server

_ROUND_NS = 500_000_000
_TICK_NS = 100_000_000
_LEAST_ROUNDS_PER_ATLAS = 8


class Replay:
    """One robot, fed from its recording."""

    def __init__(self, robot: Robot, recording: Recording, folder: Path) -> None:
        self.robot = robot
        self.frames_read = 0
        self.failure: InputError | None = None
        self.reading = True
        self._measurements = timed(recording)
        self._odometry = OdometryFile(folder, robot.name)

    def play_round(self, start_ns: int, stopping: bool) -> list[bytes]:
        if self.reading:
            try:
                self.reading = not stopping and self._feed(start_ns + _ROUND_NS)
            except InputError as error:
                self.reading, self.failure = False, error
            if not self.reading:
                self.robot.finish()
                self._odometry.close()
        ticks_ns = range(start_ns, start_ns + _ROUND_NS, _TICK_NS)
        return [data for now_ns in ticks_ns if (data := self.robot.tick(now_ns))]

    def _feed(self, until_ns: int) -> bool:
        """Give the robot its measurements so far. Returns whether there may be more."""
        for played_ns, measurement in self._measurements:
            self.frames_read += isinstance(measurement, Frame)
            for estimate in self.robot.add(measurement):
                self._odometry.write(estimate.stamp_ns, estimate.T_odom_imu)
            if played_ns >= until_ns:
                return True
        return False


def run_fleet(
    replays: Sequence[Replay], stop: threading.Event, on_frames: Callable[[int], None]
) -> Server:
    """Play to the end, or until `stop` is set or a replay fails. The server then has all so far."""
    server, next_atlas = Server(), 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for index in count():
            busy = [each for each in replays if each.reading or each.robot.unacknowledged]
            if not busy:
                break
            stopping = stop.is_set() or any(each.failure for each in replays)
            rounds = [pool.submit(each.play_round, index * _ROUND_NS, stopping) for each in busy]
            for replay, sent in zip(busy, rounds, strict=True):
                for data in sent.result():
                    reply = server.receive(replay.robot.name, data)
                    assert reply, "the server refused the project's own robot"
                    replay.robot.receive(reply)
            if index >= next_atlas:  # ever rarer, so that the total cost stays linear
                server.optimise()
                next_atlas = index + max(_LEAST_ROUNDS_PER_ATLAS, index // 4)
            on_frames(sum(each.frames_read for each in replays))
    server.optimise()
    return server
