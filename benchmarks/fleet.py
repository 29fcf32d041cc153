"""One live server against a simulated fleet, in real time.

    python -m benchmarks.fleet ROBOTS... [--seconds 300]

The robots patrol 50 by 50 m of aisles. Their messages are made beforehand, and handed to the
server when due, without DDS. A correction's age runs from when the last message behind its atlas
was due. Memory is the sum of the peaks of the server, with those messages, and of its worker.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.tables import print_table
from mr_slam_descriptors.protocol.codec import encode
from mr_slam_descriptors.protocol.records import Statistics, Uplink
from mr_slam_descriptors.results.error import ate_m
from mr_slam_descriptors.runtime.background import Background
from mr_slam_descriptors.runtime.process import limit_library_threads
from mr_slam_descriptors.server.optimisation.atlas import Atlas, Snapshot
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.simulation.motion import Patrol
from mr_slam_descriptors.simulation.tracks import PERIOD_S, Scenery, TrackSimulation

AISLES = 6


class TimedServer(Server):
    heard_s = asked_s = mapped_s = 0.0  # when the last message was due, at each stage

    def snapshot(self) -> Snapshot | None:
        self.asked_s = self.heard_s
        if (snapshot := super().snapshot()) is None:  # no new loop, so the atlas is current
            self.mapped_s = self.asked_s
        return snapshot

    def adopt(self, atlas: Atlas) -> None:
        super().adopt(atlas)
        self.mapped_s = self.asked_s


def simulation(robot: int, seconds: float) -> TrackSimulation:
    scenery, motion = Scenery.warehouse(AISLES, seed=0), Patrol(robot, AISLES, seconds)
    return TrackSimulation(scenery, motion, round(seconds / PERIOD_S), robot)


def messages(robot: int, seconds: float) -> list[bytes]:
    keyframes = enumerate(simulation(robot, seconds).keyframes())
    return [encode(Uplink(f"r{robot}", 0, 0, 0, Statistics(), each, n)) for n, each in keyframes]


def serve(streams: list[list[bytes]], seconds: float) -> list[object]:
    limit_library_threads()
    server, ages_s, waits_s = TimedServer(), [], []
    with Background(server).running() as background:
        start_s = time.monotonic()
        for turn, data in enumerate(data for row in zip(*streams, strict=True) for data in row):
            server.heard_s = turn * PERIOD_S / len(streams)
            time.sleep(max(start_s + server.heard_s - time.monotonic(), 0))
            server.receive(f"r{turn % len(streams)}", data, time.monotonic_ns())
            background.poll()
            now_s = time.monotonic() - start_s
            ages_s.append(now_s - server.mapped_s)
            waits_s.append(now_s - server.heard_s)
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    server.optimise()
    pairs = [(server.trajectory(s), simulation(s.index, seconds).truth()) for s in server.sessions]
    return [
        len(streams),
        len({server.map_id(session) for session in server.sessions}),
        f"{ate_m(pairs):.2f}",
        f"{np.percentile(ages_s, 95):.1f}",
        f"{np.percentile(waits_s, 95):.2f}",
        *(f"{usage.ru_utime + usage.ru_stime:.0f}" for usage in usages),
        f"{sum(usage.ru_maxrss for usage in usages) / 2**20:.2f}",
        f"{len(server.closer.index):,}",
    ]


def row(robots: int, seconds: float) -> list[object]:
    with ProcessPoolExecutor(initializer=limit_library_threads) as pool:
        streams = list(pool.map(messages, range(robots), [seconds] * robots))
    with ProcessPoolExecutor(1) as fresh:  # so that its time and memory are its own
        return fresh.submit(serve, streams, seconds).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fleets", nargs="+", type=int, metavar="ROBOTS")
    parser.add_argument("--seconds", type=float, default=300)
    options = parser.parse_args()
    headings = ["Robots", "Maps", "Joint ATE, m", "Age p95, s", "Wait p95, s", "Receiver's CPU, s"]
    headings += ["Worker's CPU, s", "Memory, GB", "Codes indexed"]
    print_table(headings, (row(robots, options.seconds) for robots in options.fleets))


if __name__ == "__main__":
    main()
