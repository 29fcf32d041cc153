import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.codec import decode, encode
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.server.ingest.store import Store
from mr_slam_descriptors.server.server import Server

from scenes import flight_keyframes, landmarks, send, uplink

HALL = landmarks(0)
ADA, BOB, CYD = (flight_keyframes(HALL, seed, 0.4 * seed)[0] for seed in (1, 2, 3))


@pytest.fixture
def saved(tmp_path):
    with Store(tmp_path / "map.db") as store:
        send(server := Server(store), "ada", ADA)
        send(server, "bob", BOB[:12])
        server.optimise()
        server.adjust()
    return tmp_path / "map.db", read_maps(server)[0]


def change(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def test_a_saved_map_loads_as_it_was_and_takes_more(saved):
    path, before = saved
    with Store(path) as store:
        server = Server(store)
        np.testing.assert_allclose(read_maps(server)[0].poses, before.poses, atol=0.02)
        assert decode(send(server, "bob", BOB)[0]).received == 12
        assert server.receive("cyd", encode(uplink(CYD[0], "cyd", model=8)), 0) is None
        send(server, "cyd", CYD)
    with Store(path) as store:
        (after,) = read_maps(Server(store))
    assert [len(each.poses) for each in after.trajectories.values()] == [20, 20, 20]


def test_a_map_of_version_1_opens_whole(tmp_path):
    """The file was written by the first release, and is never written again."""
    with Store(shutil.copy(Path(__file__).with_name("map_version_1.db"), tmp_path)) as store:
        (found,) = read_maps(Server(store))
    assert {name: len(each.poses) for name, each in found.trajectories.items()} == {
        "ada": 20,
        "bob": 12,
    }
    truths = [flight_keyframes(HALL, seed, 0.4 * seed)[1][0, :3, 3] for seed in (1, 2)]
    starts = [each.poses[0, :3, 3] for each in found.trajectories.values()]
    assert np.linalg.norm(starts[0] - starts[1]) == pytest.approx(
        np.linalg.norm(truths[0] - truths[1]), abs=0.05
    )


def test_an_early_message_is_not_acknowledged_until_it_is_saved(tmp_path):
    with Store(tmp_path / "map.db") as store:
        server = Server(store)
        replies = [server.receive("ada", encode(uplink(ADA[n], sequence=n)), 0) for n in (0, 2, 3)]
    assert (decode(replies[-1]).received, decode(replies[-1]).early) == (1, 0b110)
    with Store(tmp_path / "map.db") as store:
        assert Server(store).sessions[0].received == 1


def test_a_full_disk_is_named_and_nothing_unsaved_is_acknowledged(tmp_path):
    with Store(tmp_path / "map.db") as store:
        store._file.db.execute("PRAGMA max_page_count = 5")  # SQLite then fails as on a full disk
        server, replies = Server(store), []
        for _ in range(2):  # a repeat must not be answered from memory
            with pytest.raises(InputError, match=r"map\.db: cannot save .* disk is full"):
                replies.extend(
                    server.receive("ada", encode(uplink(each, sequence=n)), 0)
                    for n, each in enumerate(ADA)
                )
    with Store(tmp_path / "map.db") as store:
        assert len(Server(store).sessions[0].keyframes) == len(replies) > 3


def test_a_map_is_open_in_one_program_at_a_time(saved, monkeypatch):
    monkeypatch.setattr("mr_slam_descriptors.server.ingest.store._LOCK_WAIT_S", 0)
    with Store(saved[0]), pytest.raises(InputError, match="locked"):
        Store(saved[0])


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("PRAGMA user_version = 2", "of version 2"),
        ("PRAGMA application_id = 0", "not a map"),
        ("UPDATE messages SET bytes = substr(bytes, 1, 99) WHERE id = 5", "damaged: the checksum"),
        ("UPDATE sessions SET robot = '../x'", "no name for a robot"),
        ("UPDATE sessions SET adjusted = zeroblob(128 * 99)", "damaged"),
        ("DELETE FROM sessions", "damaged"),
        ("DROP TABLE messages", "damaged"),
    ],
)
def test_a_foreign_or_damaged_file_is_refused_and_left_as_it_is(saved, statement, complaint):
    change(path := saved[0], statement)
    before = path.read_bytes()
    with pytest.raises(InputError, match=complaint), Store(path) as store:
        Server(store)
    assert path.read_bytes() == before


def test_after_an_interrupted_save_nothing_more_is_acknowledged():
    def interrupted():
        yield "ada", encode(uplink(ADA[0]))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        (server := Server()).receive_all(interrupted(), 0)
    with pytest.raises(InputError, match="interrupted"):
        send(server, "ada", ADA)


def test_a_session_without_loops_keeps_its_place_over_a_restart(saved):
    strange, placements = flight_keyframes(landmarks(1), 3, count=1)[0], []
    for _ in range(2):
        with Store(saved[0]) as store:
            placements.append(decode(send(Server(store), "bob", strange, session=1)[0]).T_map_odom)
    np.testing.assert_allclose(*placements, atol=1e-6)
    assert not np.allclose(placements[0], np.eye(4), atol=0.1)


def keyframes_in(path):
    with Store(path) as store:
        return sum(len(session.keyframes) for session in Server(store).sessions)


@pytest.mark.parametrize("more", [0, 10])
@pytest.mark.parametrize(
    "mishap",
    [
        lambda path: shutil.rmtree(path.parent),
        lambda path: path.parent.rename(path.parent.with_name("moved")),
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
    ],
    ids=["folder deleted", "folder moved", "file deleted", "file emptied"],
)
def test_a_map_that_disappears_is_written_again(tmp_path, mishap, more):
    (path := tmp_path / "out" / "map.db").parent.mkdir()
    with Store(path) as store:
        send(server := Server(store), "ada", ADA[:10])
        mishap(path)
        send(server, "bob", BOB[:more])
    assert keyframes_in(path) == 10 + more


@pytest.mark.parametrize("replace", [shutil.move, shutil.copyfile])
def test_a_map_that_is_replaced_is_rescued_and_the_other_is_left(saved, tmp_path, replace):
    path, other = tmp_path / "live.db", saved[0].read_bytes()
    with Store(path) as store:
        send(server := Server(store), "cyd", CYD[:10])
        replace(saved[0], path)
        for _ in range(2):
            with pytest.raises(InputError, match=r"was replaced .*live\.rescued\.1\.db"):
                send(server, "ada", ADA)
    assert path.read_bytes() == other
    assert keyframes_in(tmp_path / "live.rescued.1.db") == 10
