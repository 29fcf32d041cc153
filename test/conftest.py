import shutil

import pytest
from hypothesis import settings

from mr_slam_descriptors.runtime.process import limit_library_threads
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.recorder import record
from mr_slam_descriptors.simulation.sensing import Simulation, simulated_rig
from mr_slam_descriptors.simulation.world import World

pytest.register_assert_rewrite("programs", "rigs", "ros_tools")

from programs import CLIPS, mr_slam, shared_tool  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
limit_library_threads()


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """Recordings of `ada` (stereo) and `bob`, who meet, and `cyd`, who is in another hall."""
    folder, hall = tmp_path_factory.mktemp("fleet"), World.generate(11)
    record(folder / "ada", Simulation(hall, Flight(1), simulated_rig(2), 8, seed=1))
    record(folder / "bob", Simulation(hall, Flight(2, start_rad=0.5), simulated_rig(1), 8, seed=2))
    record(folder / "cyd", Simulation(World.generate(12), Flight(3), simulated_rig(1), 8, seed=3))
    return folder


@pytest.fixture(scope="session")
def _brief(tmp_path_factory):
    folder = tmp_path_factory.mktemp("brief") / "brief"
    record(folder, Simulation(World.generate(11), Flight(4), simulated_rig(2), 0.5, seed=4))
    return folder


@pytest.fixture
def brief(_brief, tmp_path):
    """Ten stereo frames that a test may damage."""
    return shutil.copytree(_brief, tmp_path / "brief")


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """The real EuRoC clips, with ground truth."""
    folder = tmp_path_factory.mktemp("clips")
    shared_tool("unpack_euroc.py", folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def blind_clips(clips, tmp_path_factory):
    """The real EuRoC clips without their ground truth."""
    folder = tmp_path_factory.mktemp("blind")
    for sensor in [*clips.glob("*/mav0/cam?"), *clips.glob("*/mav0/imu0")]:
        link = folder / sensor.relative_to(clips)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(sensor)
    return folder


@pytest.fixture(scope="session")
def clip_results(blind_clips, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip_results")
    mr_slam("run", *(blind_clips / name for name in CLIPS), "--out", folder)
    return folder


@pytest.fixture(scope="session")
def replicas(tmp_path_factory):
    """Gives the folders of whole replica flights in the world of a seed, each rendered once."""
    root = tmp_path_factory.mktemp("replicas")

    def render(flights, seed):
        world = root / str(seed)
        if missing := [flight for flight in flights if not (world / flight).exists()]:
            shared_tool("render_replica.py", world, *missing, "--seed", str(seed))
        return [world / flight for flight in flights]

    yield render
    shutil.rmtree(root)
