import shutil

import pytest

from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.tracks import TrackSimulation

from scenes import flight_keyframes, landmarks, send


@pytest.fixture(scope="session")
def flights():
    """The keyframes of three robots in one hall, by name."""
    hall, seeds = landmarks(0), {"ada": 1, "bob": 2, "cyd": 3}
    return {name: flight_keyframes(hall, seed, 0.4 * seed)[0] for name, seed in seeds.items()}


@pytest.fixture(scope="session")
def parked():
    """Twelve keyframes at rest. Most are redundant, and so are kept only in the store."""
    return list(TrackSimulation(landmarks(0), Flight(1, landing_s=-10), 12, seed=3).keyframes())


@pytest.fixture(scope="session")
def _saved(flights, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "map.db"
    with Store(path) as store:
        send(server := Server(store), "ada", flights["ada"])
        send(server, "bob", flights["bob"][:12])
        server.adjust()
    return path


@pytest.fixture
def saved(_saved, tmp_path):
    """An adjusted map of all 20 keyframes of `ada` and then the first 12 of `bob`."""
    return shutil.copyfile(_saved, tmp_path / "map.db")
