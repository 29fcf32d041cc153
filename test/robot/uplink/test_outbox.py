import logging
from dataclasses import replace

import numpy as np
import pytest

from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.protocol.records import Statistics
from mr_slam_descriptors.robot.uplink.outbox import Outbox
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.settings import Settings

from links import BadLink
from runs import deliver
from scenes import flight_keyframes, landmarks, send, uplink

BUDGET = Settings().max_uplink_bytes_per_s
KEYFRAMES, _ = flight_keyframes(landmarks(0), 1, count=150)
MESSAGES = [replace(uplink(k), statistics=Statistics(n, 0.4 * n)) for n, k in enumerate(KEYFRAMES)]


@pytest.fixture(scope="module")
def direct():
    send(server := Server(), "ada", KEYFRAMES)
    return {keyframe.stamp_ns: keyframe for keyframe in server.sessions[0].keyframes}


def assert_same_tracks(keyframe, original):
    order, same = (np.lexsort(each.tracks.codes.T) for each in (keyframe, original))
    np.testing.assert_array_equal(keyframe.tracks.codes[order], original.tracks.codes[same])
    np.testing.assert_allclose(keyframe.p_imu[order], original.p_imu[same], rtol=0.02, atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_every_keyframe_crosses_a_bad_link_and_an_outage_within_the_budget(seed, direct):
    server, links = Server(), [BadLink([seed, way], outage_s=(10, 30)) for way in range(2)]
    times_s, sizes = np.array(deliver(server, MESSAGES, *links)).T
    assert [keyframe.stamp_ns for keyframe in server.sessions[0].keyframes] == list(direct)
    assert_same_tracks(server.sessions[0].keyframes[-1], direct[KEYFRAMES[-1].stamp_ns])
    assert (np.diff(times_s) >= sizes[:-1] / BUDGET - 0.101).all()
    assert sizes.sum() / times_s[-1] <= BUDGET
    assert ((times_s > 18) & (times_s < 30)).sum() <= 6  # a link that is down is only probed


def test_on_the_default_budget_a_robot_catches_up_as_fast_as_it_fell_behind():
    links = [BadLink(0, outage_s=(0, 20), share=0) for _ in range(2)]
    assert deliver(Server(), MESSAGES[:110], *links)[-1][0] < 0.4 * 110


def test_sessions_arrive_in_order():
    again = [replace(each, session=1, statistics=Statistics(9, 4.0)) for each in MESSAGES[:9]]
    deliver(server := Server(), MESSAGES[:9] + again, BadLink(0), BadLink(1))
    assert list(server.robots["ada"].sessions) == [(0, 0), (0, 1)]
    assert [len(session.keyframes) for session in server.sessions] == [9, 9]


def test_a_full_outbox_says_so_once_and_thins_evenly_and_the_rest_decodes(
    monkeypatch, caplog, direct
):
    monkeypatch.setattr("mr_slam_descriptors.robot.uplink.backlog.CAPACITY", 60)
    outbox, server = Outbox(faults := Faults(logging.getLogger()), BUDGET), Server()
    for message in MESSAGES:
        outbox.put(message)
        assert len(outbox) <= 60
    for now_ns in range(0, len(outbox) * 10**9, 10**9):
        outbox.acknowledge(decode(server.receive("ada", outbox.tick(now_ns), now_ns)))
    keyframes = server.sessions[0].keyframes
    assert ["thinned" in line for line in caplog.messages] == [True]
    assert len(keyframes) + faults.counts[Fault.THINNED_KEYFRAMES] == len(MESSAGES)
    steps = np.diff([keyframe.stamp_ns for keyframe in keyframes]) // 400_000_000
    assert (steps.sum(), steps.max()) == (len(MESSAGES) - 1, 4)
    assert [keyframe.imu is not None for keyframe in keyframes[1:]] == (steps == 1).tolist()
    for keyframe in keyframes:
        assert_same_tracks(keyframe, direct[keyframe.stamp_ns])


def test_a_server_that_has_lost_its_map_counts_the_loss_and_takes_the_rest():
    outbox, servers = Outbox(Faults(), BUDGET), [Server(), Server()]
    for n, message in enumerate(MESSAGES[:60]):
        outbox.put(message)
        server = servers[0] if n < 10 else servers[1]
        outbox.acknowledge(decode(server.receive("ada", outbox.tick(n * 10**9), 0)))
    assert (len(outbox), servers[1].robots["ada"].lost_messages) == (0, 10)
    assert len(servers[1].sessions[0].keyframes[-1].tracks.ids) > 130
