import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mr_slam_descriptors.geometry import unit
from mr_slam_descriptors.protocol.codec import MAX_BYTES, ProtocolError, decode, encode
from mr_slam_descriptors.protocol.records import MAX_TRACKS, Correction, Keyframe
from mr_slam_descriptors.protocol.text import describe
from mr_slam_descriptors.server.server import Server

from scenes import random_pose, uplink

U32 = st.integers(0, 2**32 - 2)


def random_keyframe(seed, tracks):
    rng = np.random.default_rng(seed)
    described = rng.random(tracks) < 0.4
    return Keyframe(
        int(rng.integers(2**62)),
        random_pose(rng, 30),
        random_pose(rng),
        np.sort(rng.choice(10**9, tracks, replace=False)),
        unit(rng.normal(size=(tracks, 3))),
        np.exp(rng.uniform(-3, 6, tracks)),
        rng.uniform(0.005, 0.2, tracks),
        described,
        rng.integers(256, size=(described.sum(), 8), dtype=np.uint8),
    )


def resealed(message):
    return bytes(message[:-4]) + zlib.crc32(message[:-4]).to_bytes(4, "little")


MESSAGE = encode(uplink(random_keyframe(0, 20)))


@given(U32, st.sampled_from([0, 1, 200, MAX_TRACKS]), U32, U32, st.integers(0, 2**64 - 1))
def test_a_keyframe_survives_to_within_its_quantisation(seed, tracks, session, sequence, model):
    sent = uplink(random_keyframe(seed, tracks), "MH_01", session, sequence, sequence // 2, model)
    got = decode(encode(sent))
    assert vars(got) | {"keyframe": None} == vars(sent) | {"keyframe": None}
    a, b = got.keyframe, sent.keyframe
    for exact in ("stamp_ns", "track_ids", "described", "descriptors"):
        np.testing.assert_array_equal(getattr(a, exact), getattr(b, exact))
    np.testing.assert_allclose([a.T_odom_imu, a.T_imu_cam], [b.T_odom_imu, b.T_imu_cam], atol=1e-5)
    np.testing.assert_allclose(a.bearings, b.bearings, atol=1.5e-4)
    np.testing.assert_allclose(a.ranges_m, b.ranges_m, rtol=0.0026)
    np.testing.assert_allclose(a.range_errors, b.range_errors, rtol=0.23)


def test_the_bytes_are_those_of_the_documented_format():
    farewell = (
        "4d520102 00000000 00000000 00000000 0700000000000000 0a000000 00002040 0000c03f 03 616461"
    )
    assert encode(uplink(None)) == resealed(bytes.fromhex(farewell) + bytes(4))
    correction = "4d520103 01000000 02000000 03000000" + "00000000" * 6 + "0000803f"
    assert encode(Correction(1, 2, 3, np.eye(4))) == resealed(bytes.fromhex(correction) + bytes(4))


def test_any_flipped_bit_or_cut_is_refused():
    for at in range(len(MESSAGE)):
        for damaged in (MESSAGE[:at], MESSAGE[:at] + bytes([MESSAGE[at] ^ 4]) + MESSAGE[at + 1 :]):
            with pytest.raises(ProtocolError):
                decode(damaged)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (resealed(MESSAGE[:2] + b"\x09" + MESSAGE[3:]), "version 9"),
        (bytes(MAX_BYTES + 1), "over the limit"),
        (encode(uplink(None, robot="../etc")), "name is illegal"),
        (encode(uplink(random_keyframe(0, MAX_TRACKS + 1))), "limit of 2000 tracks"),
    ],
    ids=range(4),
)
def test_a_refusal_says_why(data, complaint):
    with pytest.raises(ProtocolError, match=complaint):
        decode(data)
    assert complaint in describe(data)


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(0, len(MESSAGE) - 1), st.integers(0, 255)), max_size=4))
def test_a_changed_message_with_a_good_checksum_is_refused_or_sound(changes):
    message, server = bytearray(MESSAGE), Server()
    for at, byte in changes:
        message[at] = byte
    reply = server.receive("ada", resealed(message))
    assert (reply is None) == (not server.sessions)
    with suppress(ProtocolError):
        keyframe = decode(resealed(message)).keyframe
        assert keyframe is None or all(np.isfinite(each).all() for each in vars(keyframe).values())


def test_a_message_prints_readably():
    assert "keyframe robot=ada session=0 sequence=0" in describe(MESSAGE)
    assert "tracks=20" in describe(MESSAGE)
    assert "received=2 map=3" in describe(encode(Correction(1, 2, 3, np.eye(4))))
