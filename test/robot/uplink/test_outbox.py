import logging
from dataclasses import replace

import numpy as np
import pytest

from mr_slam_descriptors.protocol.chain import TrackChain
from mr_slam_descriptors.protocol.codec import decode, encode
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.protocol.records import Statistics
from mr_slam_descriptors.robot.uplink.outbox import Outbox
from mr_slam_descriptors.server.ingest.ingest import read_log
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store
from mr_slam_descriptors.settings import Settings

from links import BadLink
from runs import deliver
from scenes import flight_keyframes, keyframe_counts, landmarks, uplink

BUDGET = Settings().max_uplink_bytes_per_s
KEYFRAMES, _ = flight_keyframes(landmarks(0), 1, count=150)
MESSAGES = [replace(uplink(k), statistics=Statistics(n, 0.4 * n)) for n, k in enumerate(KEYFRAMES)]


def stored(store):
    """Return the keyframes in a store's log."""
    return [packet.message.keyframe for _, packet in read_log(store, 0)]


def tracks_by_stamp(keyframes):
    chain = TrackChain()
    return {each.stamp_ns: chain.unpack(each.T_odom_cam, each.tracks) for each in keyframes}


@pytest.fixture(scope="module")
def direct():
    return tracks_by_stamp(decode(encode(each)).keyframe for each in MESSAGES)


def assert_same_tracks(tracks, original):
    order, same = (np.lexsort(each.codes.T) for each in (tracks, original))
    np.testing.assert_array_equal(tracks.codes[order], original.codes[same])
    p_cam, p_original = (each.bearings * each.ranges_m[:, None] for each in (tracks, original))
    np.testing.assert_allclose(p_cam[order], p_original[same], rtol=0.02, atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_every_keyframe_crosses_a_bad_link_and_an_outage_within_the_budget(seed, direct):
    store, links = Store(), [BadLink([seed, way], outage_s=(10, 30)) for way in range(2)]
    times_s, sizes = np.array(deliver(Server(store, deferred=True), MESSAGES, *links)).T
    assert [keyframe.stamp_ns for keyframe in stored(store)] == list(direct)
    last_ns = KEYFRAMES[-1].stamp_ns
    assert_same_tracks(tracks_by_stamp(stored(store))[last_ns], direct[last_ns])
    assert (np.diff(times_s) >= sizes[:-1] / BUDGET - 0.101).all()
    assert sizes.sum() / times_s[-1] <= BUDGET
    assert ((times_s > 18) & (times_s < 30)).sum() <= 6  # a link that is down is only probed


def test_on_the_default_budget_a_robot_catches_up_as_fast_as_it_fell_behind():
    links = [BadLink(0, outage_s=(0, 20), share=0) for _ in range(2)]
    assert deliver(Server(deferred=True), MESSAGES[:110], *links)[-1][0] < 0.4 * 110


def test_sessions_arrive_in_order():
    again = [replace(each, session=1, statistics=Statistics(9, 4.0)) for each in MESSAGES[:9]]
    deliver(server := Server(), MESSAGES[:9] + again, BadLink(0), BadLink(1))
    assert server.mapper.session_ids == [("ada", 0, 0), ("ada", 0, 1)]
    assert keyframe_counts(server) == [9, 9]


def test_a_full_outbox_says_so_once_and_thins_evenly_and_the_rest_decodes(
    monkeypatch, caplog, direct
):
    monkeypatch.setattr("mr_slam_descriptors.robot.uplink.backlog.CAPACITY", 60)
    outbox, server = Outbox(faults := Faults(logging.getLogger()), BUDGET), Server(store := Store())
    for message in MESSAGES:
        outbox.put(message)
        assert len(outbox) <= 60
    for now_ns in range(0, len(outbox) * 10**9, 10**9):
        outbox.acknowledge(decode(server.receive("ada", outbox.tick(now_ns), now_ns)))
    keyframes = stored(store)
    assert keyframe_counts(server) == [len(keyframes)]
    assert ["thinned" in line for line in caplog.messages] == [True]
    assert len(keyframes) + faults.counts[Fault.THINNED_KEYFRAMES] == len(MESSAGES)
    steps = np.diff([keyframe.stamp_ns for keyframe in keyframes]) // 400_000_000
    assert (steps.sum(), steps.max()) == (len(MESSAGES) - 1, 4)
    assert [keyframe.imu is not None for keyframe in keyframes[1:]] == (steps == 1).tolist()
    for stamp_ns, tracks in tracks_by_stamp(keyframes).items():
        assert_same_tracks(tracks, direct[stamp_ns])


def test_a_server_that_has_lost_its_map_counts_the_loss_and_takes_the_rest():
    outbox, servers = Outbox(Faults(), BUDGET), [Server(), Server()]
    for n, message in enumerate(MESSAGES[:60]):
        outbox.put(message)
        server = servers[0] if n < 10 else servers[1]
        outbox.acknowledge(decode(server.receive("ada", outbox.tick(n * 10**9), 0)))
    assert (len(outbox), servers[1].ingest.robots["ada"].lost_messages) == (0, 10)
    assert servers[1].mapper.atlas.keyframes["observations"][-1] > 130
