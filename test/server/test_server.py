import time
from dataclasses import replace

import numpy as np
import pytest

from mr_slam_descriptors.numerics.geometry import inverse
from mr_slam_descriptors.protocol.codec import decode, encode
from mr_slam_descriptors.results.diagnosis import diagnose
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.runtime.mapping_thread import MappingThread
from mr_slam_descriptors.server.map.tables import CONVERGED
from mr_slam_descriptors.server.mapper import Mapper
from mr_slam_descriptors.server.optimisation import regions
from mr_slam_descriptors.server.server import Server

from scenes import (
    error_m,
    flight_keyframes,
    joint_error_m,
    keyframe_counts,
    landmarks,
    live_poses,
    map_ids,
    send,
    serve,
    trajectories,
    uplink,
)

HALL = landmarks(0)
ADA, ADA_TRUTH = flight_keyframes(HALL, 1)
BOB, BOB_TRUTH = flight_keyframes(HALL, 2, start_rad=0.8)


def test_robots_that_meet_share_a_map_and_others_do_not():
    server = serve(ada=ADA, cyd=flight_keyframes(landmarks(1), 3)[0], bob=BOB)
    assert map_ids(server) == [0, 1, 0]
    assert joint_error_m(server, ada=ADA_TRUTH, bob=BOB_TRUTH) < 0.03


def test_robots_in_one_hall_whose_views_never_overlap_stay_apart():
    across = flight_keyframes(HALL, 2, start_rad=3.1, count=8)[0]
    assert map_ids(serve(ada=ADA[:8], bob=across)) == [0, 1]


def test_a_loop_within_one_robot_takes_out_its_drift():
    lap, truth = flight_keyframes(HALL, 1, count=80, drift_rad=0.0008)
    server, odometry_m = serve(ada=lap), error_m([each.T_odom_imu for each in lap], truth)
    assert diagnose(server)[0].accepted > 10
    assert joint_error_m(server, ada=truth) < 0.4 * odometry_m


def test_the_live_correction_beats_the_odometry():
    laps, truth = flight_keyframes(HALL, 1, count=120, drift_rad=0.0008)
    live_m = error_m(live_poses(laps, send(Server(), "ada", laps)), truth)
    odometry_m = error_m([each.T_odom_imu for each in laps], truth)
    assert live_m < 0.3 * odometry_m


def test_the_correction_puts_a_robot_in_the_shared_map():
    server = serve(ada=ADA, bob=BOB)
    correction = decode(server.receive("bob", encode(uplink(None, "bob", sequence=20)), 10**10))
    assert (correction.map_id, correction.received) == (0, 21)
    expected = ADA[0].T_odom_imu @ inverse(ADA_TRUTH[0]) @ BOB_TRUTH[-1]
    np.testing.assert_allclose(correction.T_map_odom @ BOB[-1].T_odom_imu, expected, atol=0.08)


def test_repeated_keyframes_are_harmless_and_later_ones_follow_on():
    server = serve(ada=ADA, bob=BOB[:10])
    send(server, "bob", BOB)
    assert keyframe_counts(server) == [20, 20]
    assert joint_error_m(server, ada=ADA_TRUTH, bob=BOB_TRUTH) < 0.03


def test_the_closing_adjustment_keeps_the_frame_and_later_keyframes_keep_its_gain():
    (ada, a), (bob, b), (cyd, c) = (
        flight_keyframes(HALL, seed, seed, count=50, drift_rad=5e-4) for seed in (1, 2, 3)
    )
    server = serve(ada=ada, bob=bob, cyd=cyd[:45])
    before, before_m = trajectories(server)["ada"], joint_error_m(server, ada=a, bob=b, cyd=c[:45])
    server.adjust()
    assert joint_error_m(server, ada=a, bob=b, cyd=c[:45]) < min(before_m, 0.01)
    np.testing.assert_allclose(trajectories(server)["ada"].poses[0], before.poses[0], atol=0.01)
    send(server, "cyd", cyd[45:], first=45)
    server.optimise()
    assert joint_error_m(server, ada=a, bob=b, cyd=c) < 0.01


def test_adjustment_survives_a_knock_a_missing_imu_and_a_lone_keyframe():
    keyframes, truth = flight_keyframes(HALL, 1, count=30)
    knocked = replace(keyframes[9].imu, velocity_m_s=keyframes[9].imu.velocity_m_s + 2)
    keyframes[9] = replace(keyframes[9], imu=knocked)
    keyframes[20] = replace(keyframes[20], imu=None)
    server = serve(ada=keyframes, bob=flight_keyframes(landmarks(1, count=1), 2, count=1)[0])
    server.adjust()
    assert joint_error_m(server, ada=truth) < 0.02


def test_the_closing_adjustment_finds_its_own_matches_where_the_map_overlaps(monkeypatch):
    with monkeypatch.context() as patch:  # the robots are tied by the loop that merges them alone
        patch.setattr(Mapper, "_track", lambda *_: None)
        patch.setattr(Mapper, "_close_loop", first_loop_only())
        server = serve(ada=ADA, bob=BOB)
    atlas = server.mapper.atlas

    def shared():
        own = (np.flatnonzero(atlas.keyframes["session"] == session) for session in (0, 1))
        return len(np.intersect1d(*map(atlas.landmarks_of, own)))

    before = shared()
    server.adjust()
    assert shared() > 2 * before > 0
    assert joint_error_m(server, ada=ADA_TRUTH, bob=BOB_TRUTH) < 0.02


def first_loop_only():
    close_loop = Mapper._close_loop
    return lambda mapper, *loop: not len(mapper.atlas.loops) and close_loop(mapper, *loop)


def test_a_map_larger_than_a_region_is_adjusted_in_pieces(monkeypatch):
    sizes, adjustment = [], regions.BundleAdjustment

    def counting(atlas, free, *others, **options):
        sizes.append(len(free))
        return adjustment(atlas, free, *others, **options)

    monkeypatch.setattr(regions, "MAX_REGION_KEYFRAMES", 40)
    monkeypatch.setattr(regions, "BundleAdjustment", counting)
    (ada, a), (bob, b) = (flight_keyframes(HALL, seed, seed, 70, drift_rad=8e-4) for seed in (1, 2))
    server = serve(ada=ada, bob=bob)
    assert len(list(server.adjustment_steps())) >= 4
    assert max(sizes) == 40
    assert (server.mapper.atlas.keyframes["state"] == CONVERGED).all()
    assert joint_error_m(server, ada=a, bob=b) < 0.02


@pytest.mark.acceptance
def test_a_robot_that_circles_for_eight_minutes_stays_accurate():
    laps, truth = flight_keyframes(HALL, 1, count=1200)
    live_m = error_m(live_poses(laps, send(server := Server(), "ada", laps)), truth)
    print(f"live {live_m:.4f} m, at the end {joint_error_m(server, ada=truth):.4f} m")
    assert max(live_m, joint_error_m(server, ada=truth)) < 0.03


def test_the_diagnosis_shows_where_each_pair_stopped():
    shuffled = replace(HALL, points=np.random.default_rng(0).permutation(HALL.points))
    worlds = {"ada": HALL, "bob": HALL, "cyd": landmarks(1), "dee": shuffled}
    flights = {
        name: flight_keyframes(w, n, count=30)[0] for n, (name, w) in enumerate(worlds.items())
    }
    pairs = {pair.robots: pair for pair in diagnose(serve(**flights))}
    met, strangers, alike = (pairs["ada", other] for other in ("bob", "cyd", "dee"))
    assert met.candidates >= met.matched >= met.verified >= met.accepted > 20
    assert strangers.candidates == 0
    assert alike.candidates > alike.verified == 0


def wait_for(thread, done):
    deadline_s = time.monotonic() + 120
    while not thread.submit(done).result(timeout=120):
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


def test_a_live_server_merges_and_adjusts_on_its_mapping_thread():
    server = Server(deferred=True)
    assert decode(send(server, "ada", ADA)[-1]).received == server.backlog == 20
    with MappingThread(server).running() as thread:
        send(server, "bob", BOB)
        wait_for(thread, lambda: server.backlog == 0 and map_ids(server) == [0, 0])
        assert "started" in thread.request_adjustment()
        wait_for(thread, lambda: (server.mapper.atlas.keyframes["state"] == CONVERGED).all())
    assert joint_error_m(server, ada=ADA_TRUTH, bob=BOB_TRUTH) < 0.015


def test_keyframes_that_come_during_an_adjustment_are_mapped_and_their_loops_kept(monkeypatch):
    monkeypatch.setattr(regions, "MAX_REGION_KEYFRAMES", 15)
    server = serve(ada=ADA, bob=BOB[:10])
    next(steps := server.adjustment_steps())
    send(server, "bob", BOB[10:], first=10)
    loops = diagnose(server)[1].accepted
    assert list(steps)
    assert diagnose(server)[1].accepted == loops > 10
    assert joint_error_m(server, ada=ADA_TRUTH, bob=BOB_TRUTH) < 0.03


def test_a_live_server_that_is_left_in_the_middle_of_an_adjustment_keeps_its_map(monkeypatch):
    monkeypatch.setattr(regions, "MAX_REGION_KEYFRAMES", 15)
    send(server := Server(deferred=True), "ada", ADA)
    send(server, "bob", BOB)
    server.optimise()
    with MappingThread(server).running() as thread:
        thread.request_adjustment()
        wait_for(thread, lambda: (server.mapper.atlas.keyframes["state"] == CONVERGED).any())
    assert joint_error_m(server, ada=ADA_TRUTH, bob=BOB_TRUTH) < 0.03


def test_rotations_stay_orthonormal_as_keyframes_are_tracked_against_each_other(monkeypatch):
    monkeypatch.setattr("mr_slam_descriptors.server.map.upkeep.ALWAYS_KEPT_KEYFRAMES", 0)
    (found,) = read_maps(server := serve(ada=flight_keyframes(HALL, 1, count=200)[0]))
    R = server.mapper.atlas.T_map_imu(0)[:3, :3]
    assert len(found.poses) > len(server.mapper.atlas.keyframes) + 50
    np.testing.assert_allclose(R @ R.T, np.eye(3), atol=1e-13)
