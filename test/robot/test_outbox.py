import logging

import numpy as np

from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.robot.outbox import CAPACITY, Outbox
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.settings import Settings

from scenes import flight_keyframes, landmarks, uplink

MS = 1_000_000


def test_every_keyframe_crosses_a_link_that_loses_and_repeats():
    outbox, server, rng = Outbox(logging.getLogger(), 2000), Server(), np.random.default_rng(0)
    keyframes, _ = flight_keyframes(landmarks(0), 1)
    for index, keyframe in enumerate(keyframes):
        outbox.put(uplink(keyframe, session=index // 10, sequence=index % 10))
    sent_ms, sizes = [], []
    for now_ms in range(0, 120_000, 10):
        if data := outbox.tick(now_ms * MS):
            sent_ms.append(now_ms)
            sizes.append(len(data))
            for _ in range(rng.choice([0, 1, 2], p=[0.3, 0.6, 0.1])):
                reply = server.receive("ada", data)
                if rng.random() > 0.3:
                    outbox.acknowledge(decode(reply))
    received = [place.stamp_ns for session in server.sessions for place in session.places]
    assert received == [keyframe.stamp_ns for keyframe in keyframes]
    assert len(outbox) == 0
    assert (np.diff(sent_ms) >= np.array(sizes[:-1]) / 2 - 100).all()  # resends too keep the budget


def test_a_full_outbox_says_so_once_and_the_server_counts_the_loss(caplog):
    outbox, server = Outbox(logging.getLogger(), 2000), Server()
    for sequence in range(CAPACITY + 3):
        outbox.put(uplink(None, sequence=sequence))
    assert len(outbox) == CAPACITY
    assert len(caplog.records) == 1
    assert decode(server.receive("ada", outbox.tick(0))).received == 4
    assert server.members["ada"].lost_messages == 3


def test_a_robot_on_the_default_budget_catches_up_as_fast_as_it_fell_behind():
    budget = Settings().max_uplink_bytes_per_s
    outbox, server, behind = Outbox(logging.getLogger(), budget), Server(), []
    for index, keyframe in enumerate(flight_keyframes(landmarks(0), 1, count=110)[0]):
        outbox.put(uplink(keyframe, sequence=index))
        for now_ms in range(400 * index, 400 * index + 400, 100):
            if (data := outbox.tick(now_ms * MS)) and now_ms >= 20_000:
                outbox.acknowledge(decode(server.receive("ada", data)))
        behind.append(len(outbox))
    assert (behind[49], behind[-1]) == (50, 0)
