import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mr_slam_descriptors.protocol.bits import BitWriter, ProtocolError
from mr_slam_descriptors.protocol.codec import MAX_BYTES, decode, encode
from mr_slam_descriptors.protocol.records import (
    MAX_TRACKS,
    Correction,
    ImuPreintegration,
    Keyframe,
    TrackChanges,
)
from mr_slam_descriptors.protocol.text import describe

from scenes import random_pose, resealed, uplink

U32 = st.integers(0, 2**32 - 2)


def random_keyframe(seed, tracks):
    rng = np.random.default_rng(seed)
    kept = rng.random(tracks) < 0.6
    redescribed, new = rng.random(kept.sum()) < 0.2, tracks - kept.sum()
    numbers = rng.standard_cauchy((tracks, 4)).clip(-999, 999).astype(int) * [1, 0, 3, 9]
    codes = rng.integers(256, size=(redescribed.sum() + new, 8), dtype=np.uint8)
    changes = TrackChanges(kept, numbers[new:], numbers[:new], redescribed, codes)
    imu = ImuPreintegration(
        *rng.normal(size=(3, 3)), rng.normal(size=6), 10 ** rng.uniform(-6, -1, 4)
    )
    poses = random_pose(rng, 30), random_pose(rng)
    return Keyframe(
        int(rng.integers(2**62)),
        *poses,
        seed % 3 == 0,
        None if seed % 2 else imu,
        changes,
        seed % 5 == 0,
        rng.bytes(64 if seed % 7 < 3 else 0),
    )


MESSAGE = encode(uplink(random_keyframe(0, 20)))


@given(
    U32,
    st.sampled_from([0, 1, 200, MAX_TRACKS]),
    st.integers(0, 2**16 - 1),
    U32,
    st.integers(0, 2**64 - 1),
)
def test_a_keyframe_survives_to_within_its_quantisation(seed, tracks, session, sequence, model):
    sent = uplink(random_keyframe(seed, tracks), "MH_01", session, sequence, sequence // 2, model)
    got = decode(encode(sent))
    assert vars(got) | {"keyframe": None} == vars(sent) | {"keyframe": None}
    a, b = got.keyframe, sent.keyframe
    assert (a.stamp_ns, a.stereo, bool(a.imu)) == (b.stamp_ns, b.stereo, bool(b.imu))
    assert (a.external, a.place_code) == (b.external, b.place_code)
    np.testing.assert_equal(vars(a.tracks), vars(b.tracks))
    np.testing.assert_allclose([a.T_odom_imu, a.T_imu_cam], [b.T_odom_imu, b.T_imu_cam], atol=6e-5)
    if b.imu:
        (*motion, noise), (*true_motion, true_noise) = vars(a.imu).values(), vars(b.imu).values()
        np.testing.assert_allclose(np.concatenate(motion), np.concatenate(true_motion), atol=2.6e-4)
        np.testing.assert_allclose(noise, true_noise, rtol=0.06)


def test_integers_are_packed_as_documented():
    writer = BitWriter()
    writer.integers(np.array([1, -2, 3]))  # folded to 2, 3 and 6
    assert writer.to_bytes() == bytes([0b010000_01, 0b11_01_1_1_01])


def test_the_bytes_are_those_of_the_documented_format():
    end_of_stream = "4d520302 00000000 0000 00000000 00000000 0700000000000000"
    end_of_stream += "0a000000 00002040 0038 003e 0034 03 616461 000fe4"
    version_3 = resealed(bytes.fromhex(end_of_stream) + bytes(4))
    assert decode(version_3) == decode(encode(uplink(None)))
    version_4 = end_of_stream.replace("4d5203", "4d5204").replace("000fe4", "000fe7c0")
    assert encode(uplink(None)) == resealed(bytes.fromhex(version_4) + bytes(4))
    correction = "4d520303 09000000 0100 02000000 06000000 03000000" + "00000000" * 6 + "0000803f"
    assert encode(Correction(9, 1, 2, 6, 3, np.eye(4))) == resealed(
        bytes.fromhex(correction) + bytes(4)
    )


def test_any_flipped_bit_or_cut_is_refused():
    for at in range(len(MESSAGE)):
        for damaged in (MESSAGE[:at], MESSAGE[:at] + bytes([MESSAGE[at] ^ 4]) + MESSAGE[at + 1 :]):
            with pytest.raises(ProtocolError):
                decode(damaged)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (resealed(MESSAGE[:2] + b"\x09" + MESSAGE[3:]), "version 9"),
        (bytes(MAX_BYTES + 1), "over the limit"),
        (encode(uplink(None, robot="../etc")), "name is illegal"),
        (encode(uplink(random_keyframe(0, MAX_TRACKS + 1))), "limit of 2000 tracks"),
    ],
    ids=range(4),
)
def test_a_refusal_says_why(data, reason):
    with pytest.raises(ProtocolError, match=reason):
        decode(data)
    assert reason in describe(data)


def test_a_message_prints_readably():
    assert "keyframe robot=ada run=00000000 session=0 sequence=0" in describe(MESSAGE)
    assert "followed=10 new=10" in describe(MESSAGE)
    assert "received=2 map=3" in describe(encode(Correction(9, 1, 2, 6, 3, np.eye(4))))


@given(U32, st.integers(0, 2**16 - 1), U32, U32, U32)
def test_a_correction_survives(boot_id, session, received, early, map_id):
    sent = Correction(
        boot_id, session, received, early, map_id, random_pose(np.random.default_rng(boot_id))
    )
    got = decode(encode(sent))
    assert vars(got) | {"T_map_odom": None} == vars(sent) | {"T_map_odom": None}
    np.testing.assert_allclose(got.T_map_odom, sent.T_map_odom, atol=1e-6)
