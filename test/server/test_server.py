import signal
import time
from dataclasses import replace

import numpy as np

from mr_slam_descriptors.numerics.geometry import Trajectory, inverse
from mr_slam_descriptors.protocol.codec import decode, encode
from mr_slam_descriptors.results.diagnosis import diagnose
from mr_slam_descriptors.results.error import ate_m
from mr_slam_descriptors.runtime.background import Background
from mr_slam_descriptors.server.optimisation.bundle_adjustment import adjust
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.tracks import Scenery, TrackSimulation

from scenes import flight_keyframes, landmarks, send, uplink

HALL = landmarks(0)


def serve(**flights):
    server = Server()
    for robot, (keyframes, _) in flights.items():
        send(server, robot, keyframes)
    server.optimise()
    return server


def joint_error_m(server, *flights):
    estimates = [server.trajectory(session) for session in server.sessions]
    truths = [
        Trajectory(e.stamps_ns, truth[: len(e.poses)])
        for e, (_, truth) in zip(estimates, flights, strict=True)
    ]
    return ate_m(list(zip(estimates, truths, strict=True)))


def map_ids(server):
    return [server.map_id(session) for session in server.sessions]


def test_robots_that_meet_share_a_map_and_others_do_not():
    ada, bob = flight_keyframes(HALL, 1), flight_keyframes(HALL, 2, start_rad=0.8)
    assert joint_error_m(serve(ada=ada, bob=bob), ada, bob) < 0.03
    assert map_ids(serve(ada=ada, cyd=flight_keyframes(landmarks(1), 3), bob=bob)) == [0, 1, 0]


def test_robots_in_one_hall_whose_views_never_overlap_stay_apart():
    ada, bob = flight_keyframes(HALL, 1, count=8), flight_keyframes(HALL, 2, start_rad=3.1, count=8)
    assert map_ids(serve(ada=ada, bob=bob)) == [0, 1]


def test_a_loop_within_one_robot_takes_out_its_drift():
    lap = flight_keyframes(HALL, 1, count=80, drift_rad=0.0008)
    unoptimised = Server()
    send(unoptimised, "ada", lap[0])
    assert joint_error_m(serve(ada=lap), lap) < 0.4 * joint_error_m(unoptimised, lap)


def test_one_poster_in_two_halls_merges_nothing():
    y, z = np.random.default_rng(5).uniform([3.0, 0.5], [5.5, 3.0], (80, 2)).T
    poster = replace(landmarks(2, 80), points=np.column_stack([9.5 - 0.9 * y, y, z]))
    halls = [Scenery.joined([landmarks(seed), poster]) for seed in (3, 4)]
    server = Server()
    send(server, "ada", flight_keyframes(halls[0], 1, start_rad=-1)[0])
    send(server, "bob", flight_keyframes(halls[1], 2, start_rad=-1)[0])
    assert len(server.snapshot().loops) >= 5  # geometry alone is fooled
    send(server, "bob", flight_keyframes(halls[1], 4, start_rad=-1)[0], session=1)
    server.optimise()
    assert map_ids(server) == [0, 1, 1]


def test_the_correction_puts_a_robot_in_the_shared_map():
    ada, bob = flight_keyframes(HALL, 1), flight_keyframes(HALL, 2, start_rad=0.8)
    server = serve(ada=ada, bob=bob)
    correction = decode(server.receive("bob", encode(uplink(None, "bob", sequence=20)), 10**10))
    assert (correction.map_id, correction.received) == (0, 21)
    expected = ada[0][0].T_odom_imu @ inverse(ada[1][0]) @ bob[1][-1]
    np.testing.assert_allclose(correction.T_map_odom @ bob[0][-1].T_odom_imu, expected, atol=0.08)


def test_keyframes_newer_than_the_atlas_follow_on_from_it():
    ada, bob = flight_keyframes(HALL, 1), flight_keyframes(HALL, 2, start_rad=0.8)
    server = serve(ada=ada, bob=(bob[0][:10], None))
    send(server, "bob", bob[0])
    assert len(server.sessions[1].keyframes) == 20  # the ten repeats were harmless
    assert joint_error_m(server, ada, bob) < 0.04


def test_adjustment_beats_the_pose_graph_and_later_atlases_keep_its_gain():
    flights = [flight_keyframes(HALL, seed, seed, count=50, drift_rad=5e-4) for seed in (1, 2, 3)]
    server = serve(ada=flights[0], bob=flights[1], cyd=(flights[2][0][:45], None))
    origin, before_m = (
        server.trajectory(server.sessions[0]).poses[0],
        joint_error_m(server, *flights),
    )
    server.adjust()
    assert joint_error_m(server, *flights) < min(0.5 * before_m, 0.015)
    np.testing.assert_allclose(server.trajectory(server.sessions[0]).poses[0], origin, atol=0.005)
    send(server, "cyd", flights[2][0])
    server.optimise()
    assert joint_error_m(server, *flights) < 0.6 * before_m


def test_adjustment_survives_a_knock_a_missing_imu_and_a_lone_keyframe():
    keyframes, truth = flight_keyframes(HALL, 1, count=30)
    knocked = replace(keyframes[9].imu, velocity_m_s=keyframes[9].imu.velocity_m_s + 2)
    keyframes[9], keyframes[20] = (
        replace(keyframes[9], imu=knocked),
        replace(keyframes[20], imu=None),
    )
    server = serve(ada=(keyframes, truth), bob=flight_keyframes(landmarks(1, count=1), 2, count=1))
    server.adjust()
    assert (
        ate_m([(path := server.trajectory(server.sessions[0]), replace(path, poses=truth))]) < 0.02
    )


def test_laps_of_one_hall_stop_growing_the_index():
    keyframes, server, sizes = flight_keyframes(HALL, 1, count=600)[0], Server(), []
    for laps in (1, 5, 10):
        send(server, "ada", keyframes[: 60 * laps])
        sizes.append(len(server.closer.index))
    assert sizes[2] - sizes[1] < 0.1 * sizes[0]


def test_the_diagnosis_shows_where_each_pair_stopped():
    shuffled = replace(HALL, points=np.random.default_rng(0).permutation(HALL.points))
    worlds = {"ada": HALL, "bob": HALL, "cyd": landmarks(1), "dee": shuffled}
    flights = {name: flight_keyframes(w, n, count=60) for n, (name, w) in enumerate(worlds.items())}
    pairs = {pair.robots: pair for pair in diagnose(serve(**flights))}
    met, strangers, alike = (pairs["ada", other] for other in ("bob", "cyd", "dee"))
    assert met.candidates >= met.matched >= met.verified >= met.accepted > 20
    assert strangers.candidates == 0
    assert alike.candidates > alike.verified == 0


def test_a_live_server_merges_and_adjusts_in_the_background():
    ada, bob, server = flight_keyframes(HALL, 1), flight_keyframes(HALL, 2, 0.8), Server()

    def wait_for(done):
        deadline_s = time.monotonic() + 120
        while not done():
            assert time.monotonic() < deadline_s
            background.poll()
            time.sleep(0.01)

    with Background(server).running() as background:
        send(server, "ada", ada[0])
        send(server, "bob", bob[0])
        wait_for(lambda: map_ids(server) == [0, 0])
        before_m = joint_error_m(server, ada, bob)
        background.request_adjustment()
        wait_for(lambda: server.sessions[1].adjusted is not None)
    assert joint_error_m(server, ada, bob) < before_m


def test_an_adjustment_that_comes_late_keeps_the_loops_closed_meanwhile():
    flights = [flight_keyframes(HALL, seed, 0.4 * seed, 80, drift_rad=8e-4) for seed in (1, 2)]
    server = serve(ada=(flights[0][0][:12], None), bob=(flights[1][0][:12], None))
    (early,) = server.bundles()
    send(server, "ada", flights[0][0])
    send(server, "bob", flights[1][0])
    server.optimise()
    before_m = joint_error_m(server, *flights)
    server.adopt_adjustment(adjust(early))
    assert joint_error_m(server, *flights) == before_m
    server.optimise()
    assert joint_error_m(server, *flights) < 1.2 * before_m


def test_only_keyframes_in_motion_count_towards_the_limit_of_an_adjustment(monkeypatch, caplog):
    monkeypatch.setattr("mr_slam_descriptors.server.server.MAX_MOVING_KEYFRAMES", 25)
    parked = TrackSimulation(landmarks(1), Flight(1, landing_s=4), 60, seed=1).keyframes()
    server = serve(ada=(parked, None), bob=flight_keyframes(HALL, 2, count=30))
    assert [list(bundle.keyframes) for bundle in server.bundles()] == [[0]]
    assert "the map of bob has 29 keyframes in motion" in caplog.text


def test_leaving_in_the_middle_of_an_adjustment_does_not_end_the_process():
    server = serve(ada=flight_keyframes(HALL, 1))
    before = signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # as the command line sets it
    with Background(server).running() as background:
        background.request_adjustment()
        time.sleep(0.3)
    assert signal.signal(signal.SIGPIPE, before) == signal.SIG_DFL
    assert server.sessions[0].adjusted is None


def test_a_robot_keeps_its_place_in_the_map_when_its_odometry_starts_again():
    server = serve(ada=flight_keyframes(HALL, 1), bob=flight_keyframes(HALL, 2, start_rad=0.8))
    strange = flight_keyframes(landmarks(1), 3, count=1)[0]
    before, after = (decode(send(server, "bob", strange, session)[0]) for session in (0, 1))
    assert (before.map_id, after.map_id) == (0, 2)
    np.testing.assert_array_equal(after.T_map_odom, before.T_map_odom)


def test_an_adjustment_finds_its_own_matches_where_the_map_overlaps():
    flights = flight_keyframes(HALL, 1, drift_rad=2e-3), flight_keyframes(HALL, 2, 0.3)
    server = serve(ada=flights[0], bob=flights[1])
    (bundle,) = server.bundles()
    bundle.T_map_imu[1][:, 0, 3] += 0.3
    server.adopt_adjustment(adjust(replace(bundle, matches=bundle.matches[:0])))
    assert joint_error_m(server, *flights) < 0.02
