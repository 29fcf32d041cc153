from dataclasses import replace

import pytest

from mr_slam_descriptors.protocol.codec import MAX_BYTES, encode
from mr_slam_descriptors.server.ingest import gate
from mr_slam_descriptors.server.server import Server

from scenes import flight_keyframes, landmarks, resealed, uplink

KEYFRAME = flight_keyframes(landmarks(0), 1, count=1)[0][0]
BOB, S = encode(uplink(KEYFRAME, "bob")), 10**9


def from_boot_id(boot_id, keyframe=KEYFRAME, sequence=0):
    return encode(replace(uplink(keyframe, sequence=sequence), boot_id=boot_id))


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (BOB[:-1] + bytes([BOB[-1] ^ 1]), "checksum"),
        (BOB + bytes(MAX_BYTES), "over the limit"),
        (resealed(BOB[:2] + b"\x09" + BOB[3:]), "version 9"),
        (encode(uplink(KEYFRAME, "bob", model=8)), "same model"),
        (encode(uplink(KEYFRAME, "ada")), "signed ada"),
    ],
    ids=range(5),
)
def test_a_bad_message_is_refused_with_one_line_and_the_rest_carry_on(data, complaint, caplog):
    server = Server()
    for sequence in range(3):
        assert server.receive("ada", from_boot_id(0, sequence=sequence), 0)
        assert server.receive("bob", data, 0) is None
    assert list(server.ingest.robots) == ["ada"]
    assert server.mapper.atlas.sessions["keyframes"].tolist() == [3]
    assert [complaint in line for line in caplog.messages] == [True]


def test_of_two_live_robots_with_one_name_the_first_keeps_it(caplog):
    server = Server()
    for second in range(30):
        assert server.receive("ada", from_boot_id(1), second * S)
        assert server.receive("ada", from_boot_id(2), second * S + 1) is None
    assert ["another live robot" in line for line in caplog.messages] == [True]


def test_a_restarted_robot_gets_its_name_back_without_complaint(caplog):
    server = Server()
    assert server.receive("ada", from_boot_id(1), 0)
    assert [bool(server.receive("ada", from_boot_id(2), at * S)) for at in (2, 4, 7)] == [0, 0, 1]
    assert server.receive("ada", from_boot_id(2, None, sequence=1), 8 * S)
    assert server.receive("ada", from_boot_id(3), 8 * S)  # at once, after an end-of-stream message
    assert (caplog.messages, server.ingest.robots["ada"].statistics.frames) == ([], 30)


def test_a_flood_is_cut_to_the_limit_and_spares_the_others(caplog):
    server, last = Server(), from_boot_id(0, None)
    taken = sum(bool(server.receive("ada", last, n * S // 1000)) for n in range(3000))
    assert taken == pytest.approx((5 + 3) * gate.MAX_MESSAGES_PER_S, abs=2)
    assert server.receive("bob", BOB, 3 * S)
    assert ["200 messages a second" in line for line in caplog.messages] == [True]


def test_robots_and_sessions_past_their_limits_are_refused(monkeypatch, caplog):
    monkeypatch.setattr(gate, "MAX_SESSIONS", 3)
    server, names = Server(), [f"r{n}" for n in range(gate.MAX_ROBOTS + 1)]
    replies = [server.receive(name, encode(uplink(None, name)), 0) for name in names]
    replies += [server.receive("r0", encode(uplink(None, "r0", n)), 0) for n in (1, 2, 3, 2)]
    assert [bool(reply) for reply in replies[-6:]] == [1, 0, 1, 1, 0, 1]
    assert ["at most" in line for line in caplog.messages] == [True, True]


def test_a_stray_end_of_stream_message_does_not_decide_the_maps_model():
    assert (server := Server()).receive("cyd", encode(uplink(None, "cyd", model=8)), 0)
    assert server.receive("bob", BOB, 0)


def test_equal_descriptors_enter_the_index_once():
    blank = replace(KEYFRAME.tracks, descriptors=0 * KEYFRAME.tracks.descriptors)
    (server := Server()).receive("ada", from_boot_id(0, replace(KEYFRAME, tracks=blank)), 0)
    assert len(server.mapper._recogniser.index) == 1
