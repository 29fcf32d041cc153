"""One server through a whole shift, with its store on disk, as fast as it can go.

    python -m benchmarks.shift --hours 2
    python -m benchmarks.shift --hours 0.56 --aisles 41 --every 200   # exploring 400 by 400 m

Another process makes the messages. The server maps each before it answers, and is never asked for a
closing adjustment. At the end it is dropped unsaved, and a new process starts from its store.
"""

import argparse
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.patrols import Patrols
from benchmarks.tables import print_table
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.runtime.process import limit_library_threads
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store
from mr_slam_descriptors.simulation.tracks import PERIOD_S

RESTART = """
import sys
from pathlib import Path
from mr_slam_descriptors.api import Server, Store
server = Server(Store(Path(sys.argv[1])), deferred=True)
print(len(server.receive("r0", sys.stdin.buffer.read(), 0)), flush=True)
while server.backlog:
    server.work()
"""


def produce(patrols: Patrols, pipe: Connection) -> None:
    for batch in patrols.rounds():
        pipe.send(batch)


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def serve(patrols: Patrols, path: Path, rows_at_s: set[int]) -> Iterator[list[object]]:
    """Yield a row at each of the given times. CPU time and memory are those since the last row."""
    pipe, far_end = multiprocessing.Pipe()
    multiprocessing.Process(target=produce, args=(patrols, far_end), daemon=True).start()
    with Store(path) as store:
        server, start_s, keyframes, most_mb = Server(store), time.process_time(), 0, 0.0
        for turn in range(1, round(patrols.seconds / PERIOD_S) + 1):
            batch, now_s = pipe.recv(), round(turn * PERIOD_S, 1)
            server.receive_all(batch, round(1e9 * now_s))
            keyframes, most_mb = keyframes + len(batch), max(most_mb, resident_mb())
            if now_s in rows_at_s:
                cpu_ms, maps = 1e3 * (time.process_time() - start_s) / keyframes, read_maps(server)
                yield [
                    f"{now_s / 60:.0f}",
                    f"{turn * patrols.robots:,}",
                    f"{len(server.mapper.atlas.keyframes):,}",
                    len(maps),
                    f"{patrols.joint_error_m(maps):.3f}",
                    f"{cpu_ms:.1f}",
                    f"{most_mb:.0f}",
                    f"{path.stat().st_size / 1e6:.0f}",
                ]
                del maps
                start_s, keyframes, most_mb = time.process_time(), 0, 0.0
    path.with_suffix(".message").write_bytes(batch[0][1])


def restart(path: Path) -> None:
    start_s = time.monotonic()
    with (
        path.with_suffix(".message").open("rb") as message,
        subprocess.Popen(
            [sys.executable, "-c", RESTART, path], stdin=message, stdout=subprocess.PIPE
        ) as process,
    ):
        assert process.stdout
        assert int(process.stdout.readline()) > 0
        print(f"\nA new process acknowledged after {time.monotonic() - start_s:.1f} s,", end=" ")
    print(f"and had mapped the log's tail after {time.monotonic() - start_s:.1f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=2)
    parser.add_argument("--robots", type=int, default=10)
    parser.add_argument("--aisles", type=int, default=6, help="in each direction, 10 m apart")
    parser.add_argument("--every", type=int, default=1800, help="seconds between rows")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    limit_library_threads()
    patrols = Patrols(options.robots, round(3600 * options.hours), options.aisles, options.seed)
    rows_at_s = {1200, *range(0, int(patrols.seconds) + 1, options.every)}
    headings = ["Minutes", "Keyframes", "In the map", "Maps", "Joint ATE, m", "CPU, ms a keyframe"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "map.db"
        print_table([*headings, "Memory, MB", "Store, MB"], serve(patrols, path, rows_at_s))
        restart(path)


if __name__ == "__main__":
    main()
