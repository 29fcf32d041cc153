import threading

import numpy as np
import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.runtime.mapping_thread import MappingThread
from mr_slam_descriptors.server import log_follower
from mr_slam_descriptors.server.ingest import ingest
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store

from scenes import flight_keyframes, landmarks, send

ADA, BOB = (flight_keyframes(landmarks(0), seed, 0.4 * seed)[0] for seed in (1, 2))


def test_two_threads_that_share_a_store_leave_a_whole_map(tmp_path, monkeypatch, caplog):
    for module in (ingest, log_follower):
        monkeypatch.setattr(module, "_MESSAGES_PER_SNAPSHOT", 3)
    monkeypatch.setattr(log_follower, "_MAX_DECODED", 4)  # so that it also reads the log
    with Store(tmp_path / "map.db") as store:
        server = Server(store, deferred=True)
        with MappingThread(server).running() as mapping:
            for first in range(0, 20, 4):
                send(server, "ada", ADA[first : first + 4], first=first)
                mapping.submit(server.save)
                send(server, "bob", BOB[first : first + 4], first=first)
            mapping.submit(server.adjust).result()
        (found,) = read_maps(server)
    with Store(tmp_path / "map.db") as store:
        np.testing.assert_array_equal(read_maps(Server(store))[0].poses, found.poses)
    assert len(found.poses) == 40
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_messages_are_acknowledged_while_the_mapper_is_busy():
    server, go = Server(deferred=True), threading.Event()
    with MappingThread(server).running() as mapping:
        mapping.submit(lambda: go.wait(60))
        assert decode(send(server, "ada", ADA)[-1]).received == 20
        go.set()
        mapping.submit(server.save).result()
        assert (server.backlog, decode(send(server, "ada", ADA)[-1]).map_id) == (0, 0)


def test_bad_input_fails_only_its_task():
    def refuse():
        raise InputError("no room")

    with MappingThread(Server(deferred=True)).running() as mapping:
        assert str(mapping.submit(refuse).exception(60)) == "no room"
        assert mapping.submit(lambda: 7).result(60) == 7
    assert "shutting down" in str(mapping.submit(lambda: 7).exception(60))


def test_any_other_error_ends_the_thread_and_leaves_no_task_waiting():
    mapping = MappingThread(Server(deferred=True))
    tasks = [mapping.submit(lambda: 1 / 0), mapping.submit(lambda: 7)]
    with pytest.raises(InputError, match=r"^mapping failed .*ZeroDivisionError"), mapping.running():
        tasks[0].exception(60)
    tasks.append(mapping.submit(lambda: 7))
    assert all("mapping failed" in str(each.exception(60)) for each in tasks)
