"""The map's file: what it holds after a failure, and what happens if it is taken away."""

import shutil
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.codec import decode, encode
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store

from scenes import send, uplink


def keyframes_in(path):
    with Store(path) as store:
        return Server(store).mapper.atlas.sessions["keyframes"].sum()


def test_an_early_message_is_not_acknowledged_until_it_is_saved(flights, tmp_path):
    messages = [encode(uplink(flights["ada"][n], sequence=n)) for n in (0, 2, 3)]
    with Store(tmp_path / "map.db") as store:
        server = Server(store)
        replies = [server.receive("ada", data, 0) for data in messages]
        server.save()
    assert (decode(replies[-1]).received, decode(replies[-1]).early) == (1, 0b110)
    with Store(tmp_path / "map.db") as store:
        reply = decode(Server(store).receive("ada", messages[0], 0))
    assert (reply.received, reply.early) == (1, 0)


def test_a_full_disk_is_named_and_nothing_unsaved_is_acknowledged(flights, tmp_path):
    with Store(tmp_path / "map.db") as store:
        with store._database.reading() as db:
            db.execute("PRAGMA max_page_count = 7")  # SQLite then fails as on a full disk
        server, replies = Server(store), []
        for _ in range(2):  # a repeat must not be answered from memory
            with pytest.raises(InputError, match=r"map\.db: cannot save .* disk is full"):
                replies.extend(
                    server.receive("ada", encode(uplink(each, sequence=n)), 0)
                    for n, each in enumerate(flights["ada"])
                )
    assert keyframes_in(tmp_path / "map.db") == len(replies) > 3


def test_after_an_interrupted_save_nothing_more_is_acknowledged(flights):
    def interrupted():
        yield "ada", encode(uplink(flights["ada"][0]))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        (server := Server()).receive_all(interrupted(), 0)
    with pytest.raises(InputError, match="interrupted"):
        send(server, "ada", flights["ada"])


def test_a_map_is_open_in_one_program_at_a_time(saved, monkeypatch):
    monkeypatch.setattr("mr_slam_descriptors.server.store.schema._LOCK_WAIT_S", 0)
    with Store(saved), pytest.raises(InputError, match="locked"):
        Store(saved)


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("PRAGMA user_version = 3", "of version 3"),
        ("PRAGMA application_id = 0", "not a map"),
        ("DROP TABLE messages", "damaged in its list of tables"),
        ("ALTER TABLE messages RENAME id TO ie", "damaged in its list of tables"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_and_left_as_it_is(saved, statement, complaint):
    with closing(sqlite3.connect(saved)) as db, db:
        db.execute(statement)
    before = saved.read_bytes()
    for open_store in (Store, Store.copy_of):
        with pytest.raises(InputError, match=complaint):
            open_store(saved)
    assert saved.read_bytes() == before


@pytest.mark.parametrize("more", [0, 10])
@pytest.mark.parametrize(
    "mishap",
    [
        lambda path: shutil.rmtree(path.parent),
        lambda path: path.parent.rename(path.parent.with_name("moved")),
        lambda path: path.unlink(),
    ],
    ids=["folder deleted", "folder moved", "file deleted"],
)
def test_a_map_that_disappears_is_written_again(flights, tmp_path, mishap, more):
    (path := tmp_path / "out" / "map.db").parent.mkdir()
    with Store(path) as store:
        send(server := Server(store), "ada", flights["ada"][:10])
        mishap(path)
        send(server, "bob", flights["bob"][:more])
    assert keyframes_in(path) == 10 + more


def test_a_map_that_is_replaced_is_rescued_and_the_other_is_left(saved, flights, tmp_path):
    path, other = tmp_path / "live.db", saved.read_bytes()
    with Store(path) as store:
        send(server := Server(store), "cyd", flights["cyd"][:10])
        shutil.move(saved, path)
        for _ in range(2):
            with pytest.raises(InputError, match=r"was replaced .*live\.rescued\.1\.db"):
                send(server, "ada", flights["ada"])
    assert path.read_bytes() == other
    assert keyframes_in(tmp_path / "live.rescued.1.db") == 10


@pytest.mark.parametrize("emptied", [False, True])
def test_a_map_that_is_written_over_is_an_error_and_is_left(saved, flights, tmp_path, emptied):
    path, other = tmp_path / "live.db", b"" if emptied else saved.read_bytes()
    with Store(path) as store:
        send(server := Server(store), "cyd", flights["cyd"][:10])
        path.write_bytes(other)
        for use in (lambda: list(store.messages()), lambda: send(server, "ada", flights["ada"])):
            with pytest.raises(InputError, match=r"live\.db: another program has written over"):
                use()
    assert path.read_bytes() == other


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_closed_store_can_be_read_but_takes_no_more(parked, flights, tmp_path, on_disk):
    with Store(tmp_path / "map.db" if on_disk else None) as store:
        send(server := Server(store), "ada", parked)
        server.save()
    assert len(server.mapper.atlas.keyframes) < len(read_maps(server)[0].poses) == 12
    with pytest.raises(InputError, match="has been closed"):
        send(server, "bob", flights["bob"])


def test_a_thread_that_waits_for_the_store_gets_the_next_turn():
    store = Store()
    waiter = threading.Thread(target=store.append, args=([b"message"],))
    with store._database.reading():
        waiter.start()
        while not store._database._next_in_line.locked():
            time.sleep(0.001)
    assert list(store.messages(until=1)) == [(1, b"message")]
    waiter.join()
