import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.results.output import files_to_replace
from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.results.saving import OfflineRun, live_server

from scenes import flight_keyframes, landmarks, send


def test_a_server_that_cannot_know_its_robots_spares_every_trajectory(tmp_path):
    (tmp_path / "ada.odometry.tum").touch()
    files_to_replace(tmp_path, [], overwrite=False, odometry=False)
    (tmp_path / "ada.tum").touch()
    with pytest.raises(InputError, match=r"ada\.tum: holds earlier results"):
        files_to_replace(tmp_path, [], overwrite=False, odometry=False)


def test_overwriting_removes_the_whole_earlier_run_and_nothing_else(tmp_path):
    (tmp_path / "summary.json").write_text('{"robots": {"ada": {}}, "maps": []}')
    for name in ("ada.tum", "ada.2.tum", "ada.odometry.2.tum", "bob.tum", "truth.tum", "notes.txt"):
        (tmp_path / name).touch()
    with OfflineRun(tmp_path, ["bob"], overwrite=True) as run:
        run.complete()
    assert {path.name for path in tmp_path.iterdir()} == {"map.db", "truth.tum", "notes.txt"}


@pytest.fixture
def earlier(tmp_path):
    with OfflineRun(tmp_path / "out", ["ada"], False) as run:
        send(run.server, "ada", flight_keyframes(landmarks(0), 1)[0])
        write_results(run.folder, run.server)
    return tmp_path / "out"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_map_that_is_in_use_is_never_overwritten(earlier):
    own = earlier / "map.db"
    for start in (OfflineRun, live_server):
        with start(earlier, [], False, own), pytest.raises(InputError, match="using"):
            OfflineRun(earlier, [], True)
    assert {"map.db", "ada.tum"} <= {path.name for path in earlier.iterdir()}


def test_nothing_is_removed_for_an_unreadable_map_or_if_it_is_an_input(earlier, tmp_path):
    before, damaged = contents(earlier), tmp_path / "damaged.db"
    damaged.write_bytes(before["map.db"][:60].ljust(len(before["map.db"]), b"x"))
    for start in (OfflineRun, live_server):
        with pytest.raises(InputError, match=r"damaged\.db"), start(earlier, [], True, damaged):
            pass
    with pytest.raises(InputError, match="would replace this input"):
        OfflineRun(earlier, ["ada"], True, inputs=[str(earlier / "ada.tum")])
    assert contents(earlier) == before


def test_carrying_on_spares_the_users_own_files(earlier):
    for name in (own := ("bob.tum", "ada.1.tum", "map.2.ply")):
        (earlier / name).write_text("mine")
    with pytest.raises(InputError, match=r"bob\.tum"):
        OfflineRun(earlier, ["bob"], False, earlier / "map.db")
    with OfflineRun(earlier, ["ada"], False, earlier / "map.db") as run:
        write_results(run.folder, run.server)
        run.complete()
    assert [contents(earlier)[name] for name in own] == [b"mine"] * 3


def test_a_server_takes_a_given_map_that_holds_all_of_its_own(earlier, tmp_path):
    for given in (None, earlier / "map.db"):
        with live_server(tmp_path / "live", [], False, given) as (server, _):
            assert list(server.ingest.robots) == (["ada"] if given else [])
