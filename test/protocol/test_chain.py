import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mr_slam_descriptors.numerics.geometry import from_vector, inverse, to_vector, transform, unit
from mr_slam_descriptors.protocol.chain import TrackChain, Tracks

from scenes import random_pose


def keyframes(seed, count=12):
    """A camera wanders among 60 points. Each keyframe observes some of them, in any order."""
    rng, T_odom_cam = np.random.default_rng(seed), np.eye(4)
    points = rng.uniform((-4, -4, 3), (4, 4, 20), (60, 3))
    codes = rng.integers(256, size=(60, 8), dtype=np.uint8)
    for _ in range(count):
        T_odom_cam = T_odom_cam @ random_pose(rng, 0.05)
        ids = rng.permutation(60)[: rng.choice([0, 45, 55, 55])]
        codes[rng.integers(60)] += 1
        p_cam = transform(inverse(T_odom_cam), points[ids])
        ranges_m = np.linalg.norm(p_cam, axis=1) * rng.lognormal(0, 0.03, len(ids))
        yield T_odom_cam, Tracks(ids, unit(p_cam), ranges_m, np.full(len(ids), 0.04), codes[ids])


def assert_among(got, sent):
    """Returns the senders' ids of what arrived."""
    rows = np.array([sent.codes.tolist().index(code) for code in got.codes.tolist()], int)
    np.testing.assert_allclose(got.bearings, sent.bearings[rows], atol=5e-4)
    np.testing.assert_allclose(got.ranges_m, sent.ranges_m[rows], rtol=0.0055)
    np.testing.assert_allclose(got.range_errors, 0.04)
    return sent.ids[rows]


@given(st.integers(0, 1000))
def test_tracks_arrive_to_within_a_step_and_keep_their_identity_though_poses_are_rounded(seed):
    robot, server, before = TrackChain(), TrackChain(), {}
    for T_odom_cam, sent in keyframes(seed):
        changes = robot.pack(T_odom_cam, sent)
        got = server.unpack(from_vector(to_vector(T_odom_cam).round(4)), changes)
        now = dict(zip(assert_among(got, sent).tolist(), got.ids.tolist(), strict=True))
        assert now.keys() == set(sent.ids.tolist())
        assert all(now[track] == before[track] for track in now.keys() & before.keys())
        assert np.abs(changes.residuals[:, 2:]).max(initial=0) < 15
        before = now


def test_a_track_without_a_range_keeps_the_expected_one():
    chain, ids, code = TrackChain(), np.array([7]), np.zeros((1, 8), np.uint8)
    ahead, server, closer = np.array([[0, 0, 1.0]]), TrackChain(), from_vector(np.eye(6)[5])
    for T, range_m in ((np.eye(4), 5.0), (closer, np.nan)):
        tracks = Tracks(ids, ahead, np.array([range_m]), np.array([range_m / 250]), code)
        got = server.unpack(T, chain.pack(T, tracks))
    np.testing.assert_allclose([got.ranges_m, got.range_errors], [[4.0], [0.02]])


def test_after_a_lost_keyframe_what_arrives_is_right_and_new_tracks_fill_in():
    robot, server, missing = TrackChain(), TrackChain(), []
    for index, (T_odom_cam, sent) in enumerate(keyframes(4, count=30)):
        changes = robot.pack(T_odom_cam, sent)
        if index == 1:
            server.break_off()
        else:
            missing.append(
                len(sent.ids) - len(assert_among(server.unpack(T_odom_cam, changes), sent))
            )
    assert missing[1] > 20
    assert missing[-1] == 0
