"""One live server against a simulated fleet, in real time, with its store on disk.

    python -m benchmarks.fleet ROBOTS... [--seconds 300]

The robots patrol 50 by 50 m of aisles. Their messages are made beforehand, and handed to the server
when due, without DDS. The mapping thread reads the maps every 5 s, as for RViz, and writes all the
results half way. A wait runs from when a message was due until its acknowledgement. The lag is the
time that the messages which wait for the mapper took to arrive.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.patrols import Patrols
from benchmarks.tables import print_table
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.runtime.mapping_thread import MappingThread
from mr_slam_descriptors.runtime.process import limit_library_threads
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store
from mr_slam_descriptors.simulation.tracks import PERIOD_S

BATCH_S, DRAWING_PERIOD_S = 0.01, 5  # the first is the node's


class Result(NamedTuple):
    robots: int
    maps: int
    joint_ate_m: float
    wait_p99_s: float
    longest_wait_s: float
    lag_p95_s: float
    last_lag_s: float
    cores: float
    memory_gb: float


def serve(patrols: Patrols, messages: list[tuple[str, bytes]]) -> Result:
    limit_library_threads()
    gap_s = PERIOD_S / patrols.robots
    waits_s, lags_s, sent, drawn_s, saved = [], [], 0, 0.0, False
    with tempfile.TemporaryDirectory() as name, Store(Path(name) / "map.db") as store:
        server = Server(store, deferred=True)
        with MappingThread(server).running() as mapping:
            start_s, start_cpu_s = time.monotonic(), time.process_time()
            while sent < len(messages):
                time.sleep(max(start_s + sent * gap_s + BATCH_S - time.monotonic(), 0))
                now_s = time.monotonic() - start_s
                due = int(now_s / gap_s) + 1
                assert all(server.receive_all(messages[sent:due], time.monotonic_ns()))
                waits_s.append(time.monotonic() - start_s - sent * gap_s)
                lags_s.append(server.backlog * gap_s)
                sent = due
                if now_s > drawn_s + DRAWING_PERIOD_S:
                    drawn_s = now_s
                    mapping.submit(lambda: read_maps(server))
                if now_s > patrols.seconds / 2 and not saved:
                    saved = True
                    mapping.submit(server.save)
                    mapping.submit(lambda: write_results(Path(name), server))
            cores = (time.process_time() - start_cpu_s) / (time.monotonic() - start_s)
        maps = read_maps(server)
    return Result(
        patrols.robots,
        len(maps),
        patrols.joint_error_m(maps) or np.nan,
        float(np.percentile(waits_s, 99)),
        max(waits_s),
        float(np.percentile(lags_s, 95)),
        lags_s[-1],
        cores,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    )


def make_messages(patrols: Patrols) -> list[tuple[str, bytes]]:
    limit_library_threads()
    return [message for batch in patrols.rounds() for message in batch]


def measure(robots: int, seconds: float, seed: int = 0) -> Result:
    """Use a process for each step, so that the server's time and memory are its own."""
    patrols = Patrols(robots, seconds, seed=seed)
    with ProcessPoolExecutor(1) as maker:
        messages = maker.submit(make_messages, patrols).result()
    with ProcessPoolExecutor(1) as fresh:
        return fresh.submit(serve, patrols, messages).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fleets", nargs="+", type=int, metavar="ROBOTS")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    headings = ["Robots", "Maps", "Joint ATE, m", "Wait p99, s", "Longest wait, s", "Lag p95, s"]
    results = (measure(robots, options.seconds, options.seed) for robots in options.fleets)
    rows = ([round(value, 3) for value in result] for result in results)
    print_table([*headings, "Last lag, s", "Cores", "Memory, GB"], rows)


if __name__ == "__main__":
    main()
