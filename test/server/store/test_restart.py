"""A server that starts again from its store."""

import numpy as np
import pytest

from mr_slam_descriptors.protocol import codec
from mr_slam_descriptors.protocol.codec import decode, encode
from mr_slam_descriptors.protocol.records import UNPLACED
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.server import log_follower
from mr_slam_descriptors.server.ingest import ingest
from mr_slam_descriptors.server.map import atlas
from mr_slam_descriptors.server.mapper import Mapper
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store

from scenes import flight_keyframes, landmarks, send, uplink


def only_map(path):
    with Store(path) as store:
        (server := Server(store)).adjust()
        (found,) = read_maps(server)
    return found


def test_a_saved_map_loads_without_its_log_being_mapped_and_never_moves(saved, monkeypatch):
    monkeypatch.delattr(Mapper, "add")
    first, size = only_map(saved), saved.stat().st_size
    for _ in range(2):
        again = only_map(saved)
        np.testing.assert_array_equal(again.poses, first.poses)
        np.testing.assert_array_equal(again.landmarks, first.landmarks)
    assert saved.stat().st_size == size


def test_a_saved_map_takes_more_robots_of_the_same_model(saved, flights):
    with Store(saved) as store:
        server = Server(store)
        assert decode(send(server, "bob", flights["bob"])[0]).received == 12
        assert server.receive("cyd", encode(uplink(flights["cyd"][0], "cyd", model=8)), 0) is None
        send(server, "cyd", flights["cyd"])
    assert [len(each.poses) for each in only_map(saved).trajectories.values()] == [20, 20, 20]


@pytest.mark.parametrize("period", [7, 26, 1000], ids=["short tail", "long tail", "no snapshot"])
def test_a_session_goes_on_from_a_snapshot_and_the_tail(flights, tmp_path, monkeypatch, period):
    for module in (ingest, log_follower):
        monkeypatch.setattr(module, "_MESSAGES_PER_SNAPSHOT", period)
    unbroken, bob = Server(), flights["bob"]
    with Store(tmp_path / "map.db") as store:
        for server in (unbroken, Server(store)):
            send(server, "ada", flights["ada"])
            before = decode(send(server, "bob", bob[:14])[-1])
    assert before.map_id == 0
    with Store(tmp_path / "map.db") as store:
        server = Server(store, deferred=True)
        assert (server.backlog == 34) == (period == 1000)
        assert server.backlog > 0
        # The robot asks after each piece of the mapper's work, and gets no placement or the last.
        replies = [decode(send(server, "bob", bob[13:14], first=13)[0])]
        while server.backlog or replies[-1].map_id == UNPLACED.map_id:
            assert server.work()
            replies.append(decode(send(server, "bob", bob[13:14], first=13)[0]))
        assert {each.received for each in replies} == {14}
        assert {each.map_id for each in replies[:-1]} == {UNPLACED.map_id}
        assert replies[-1].map_id == 0
        np.testing.assert_allclose(replies[-1].T_map_odom, before.T_map_odom, atol=0.01)
        for each in (unbroken, server):
            send(each, "bob", bob[14:], first=14)
            each.adjust()
        (expected,), (found,) = read_maps(unbroken), read_maps(server)
    np.testing.assert_allclose(found.poses, expected.poses, atol=0.01)
    assert len(found.landmarks) == pytest.approx(len(expected.landmarks), rel=0.02)
    assert server.ingest.robots["bob"].lost_messages == 0


@pytest.mark.parametrize("saved_at", [4, 12], ids=["in the tail", "in the snapshot"])
def test_redundant_keyframes_outlast_restarts(parked, tmp_path, saved_at):
    with Store(tmp_path / "map.db") as store:
        send(server := Server(store), "ada", parked[:saved_at])
        server.save()
        send(server, "ada", parked[saved_at:], first=saved_at)
    assert len(server.mapper.atlas.keyframes) < 12
    assert [len(only_map(tmp_path / "map.db").poses) for _ in range(2)] == [12, 12]


def test_a_session_without_loops_keeps_its_place_over_a_restart(saved):
    strange, placements = flight_keyframes(landmarks(1), 3, count=1)[0], []
    for _ in range(2):
        with Store(saved) as store:
            placements.append(decode(send(Server(store), "bob", strange, session=1)[0]).T_map_odom)
    np.testing.assert_allclose(*placements, atol=1e-6)
    assert not np.allclose(placements[0], np.eye(4), atol=0.1)


def test_a_snapshot_with_other_columns_is_built_again_in_its_frame(saved, monkeypatch, caplog):
    with Store(saved) as store, monkeypatch.context() as other_release:
        server = Server(store)
        T_shift = np.eye(4)
        T_shift[:3, 3] = 5, 6, 7
        server.mapper.atlas.move(server.mapper.atlas.keyframes_in(0), T_shift)
        server.save()
        (before,) = read_maps(server)
        other_release.setitem(atlas._ROWS, "place_codes", np.dtype([("other", "f4")]))
        Server(store).save()
    caplog.clear()
    for _ in range(2):
        np.testing.assert_allclose(only_map(saved).poses, before.poses, atol=0.01)
    assert ["built again from its log" in line for line in caplog.messages] == [True]


@pytest.mark.parametrize("snapshots", [True, False])
def test_a_map_opens_under_a_later_wire_version_with_other_faults(
    flights, tmp_path, monkeypatch, snapshots
):
    with Store(tmp_path / "map.db") as store:
        send(server := Server(store), "ada", flights["ada"][:10])
        if snapshots:
            server.save()
    faults = server.ingest.robots["ada"].statistics.faults
    monkeypatch.setitem(codec._FAULTS, 5, ("a_new_fault", *reversed(codec._FAULTS[4])))
    monkeypatch.setattr(codec, "VERSION", 5)
    with Store(tmp_path / "map.db") as store:
        server = Server(store)
        assert server.ingest.robots["ada"].statistics.faults == faults != {}
        send(server, "ada", flights["ada"][10:], first=10)
        assert {data[2] for _, data in store.messages()} == {4, 5}
    assert len(only_map(tmp_path / "map.db").poses) == 20


def test_a_map_that_keeps_every_keyframe_is_still_saved_again_and_again(flights, monkeypatch):
    monkeypatch.setattr(log_follower, "_MESSAGES_PER_SNAPSHOT", 4)
    server = Server(store := Store())
    for name, keyframes in flights.items():
        send(server, name, keyframes)
    assert Server(store, deferred=True).backlog <= store.position // 4
