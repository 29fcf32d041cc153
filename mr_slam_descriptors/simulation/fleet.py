"""The demo's fleet: three robots that each fly most of a lap of one hall."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count, repeat
from pathlib import Path

from mr_slam_descriptors.results.output import files_to_replace
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.recorder import record
from mr_slam_descriptors.simulation.sensing import Simulation, simulated_rig
from mr_slam_descriptors.simulation.world import World

ROBOTS = ("alpha", "bravo", "charlie")
_CAMERAS = (1, 1, 2)
_DURATION_S = 20
FRAMES = len(ROBOTS) * _DURATION_S * Simulation.camera_hz


def write_fleet(
    output: Path, overwrite: bool, seed: int, on_frames: Callable[[int], None]
) -> dict[str, Path]:
    """Write a recording for each robot below `output`, and return their folders."""
    files_to_replace(output, ROBOTS, overwrite)  # to refuse before the work
    world, frames_done = World.generate(seed), count(1)
    flights = (
        Flight(3 * seed, start_rad=0.0, take_off_s=1.0),
        Flight(3 * seed + 1, start_rad=2.1),
        Flight(3 * seed + 2, start_rad=4.2, landing_s=_DURATION_S - 1.0),
    )
    folders = {robot: output / f"simulation_{seed}" / robot for robot in ROBOTS}
    simulations = [
        Simulation(world, flight, simulated_rig(cameras), _DURATION_S, flight.seed)
        for flight, cameras in zip(flights, _CAMERAS, strict=True)
    ]
    with ThreadPoolExecutor() as pool:
        on_frame = repeat(lambda: on_frames(next(frames_done)))
        list(pool.map(record, folders.values(), simulations, on_frame))
    return folders
