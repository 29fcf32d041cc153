from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from mr_slam_descriptors.numerics.geometry import from_vector
from mr_slam_descriptors.results.error import ate_m
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.sensing import Simulation, simulated_rig
from mr_slam_descriptors.simulation.world import World

from runs import Run
from scenes import keyframe_counts, map_ids, trajectories, true_state

FLIGHT = Simulation(World.generate(14), Flight(7), simulated_rig(1), 6)


@pytest.fixture(scope="module")
def clean():
    return Run.of(FLIGHT)


def test_a_track_is_described_far_less_often_than_it_is_sent(clean):
    *messages, end_of_stream = clean.messages
    keyframes = [message.keyframe for message in messages]
    assert len(keyframes) >= 12
    described = sum(len(k.tracks.descriptors) for k in keyframes)
    assert described < 0.5 * sum(len(k.tracks.new) + len(k.tracks.residuals) for k in keyframes)
    assert (end_of_stream.keyframe, end_of_stream.statistics.frames) == (None, 120)


@pytest.mark.parametrize("budget", [500, 1200])
def test_a_robot_keeps_its_budget_and_uses_it(budget):
    run = Run(FLIGHT.rig, FLIGHT.read(), FLIGHT.truth(), max_uplink_bytes_per_s=budget)
    path = trajectories(run.server)["ada"]
    assert 0.7 < run.server.ingest.robots["ada"].uplink_bytes / (6 * budget) < 1.05
    assert np.diff(path.stamps_ns).max() < 10**9


def test_the_imu_preintegration_carries_one_keyframe_to_the_next(clean):
    truth = dict(zip(clean.truth.stamps_ns.tolist(), clean.truth.poses, strict=True))
    for a, b in pairwise(each.keyframe for each in clean.messages[5:-1]):
        start, period_s = a.stamp_ns - FLIGHT.start_ns, (b.stamp_ns - a.stamp_ns) * 1e-9
        T = truth[a.stamp_ns] @ from_vector(np.append(b.imu.turn_rad, b.imu.position_m))
        coasting = true_state(FLIGHT.motion, start * 1e-9).v_odom - [0, 0, 9.81 * period_s / 2]
        T[:3, 3] += coasting * period_s
        np.testing.assert_allclose(T, truth[b.stamp_ns], atol=0.01)


def test_repeated_stamps_and_impossible_samples_change_nothing(clean, caplog):
    def change(age_s, item):
        broken = (
            ImuSample(item.stamp_ns + 1, (0.0,) * 3, (value,) * 3) for value in (np.nan, 1e30)
        )
        return [item, item, *broken]

    run = Run.of(FLIGHT, change)
    np.testing.assert_array_equal(run.odometry.poses, clean.odometry.poses)
    count = len(list(FLIGHT.samples())) + 120
    assert +run.robot.faults.counts == {"stray_stamps": count, "impossible_samples": 2 * count}
    assert len(caplog.records) == 2


def test_the_calibrated_time_shift_is_applied(clean):
    def change(age_s, item):
        return [item if isinstance(item, Frame) else item._replace(stamp_ns=item.stamp_ns + 10**8)]

    shifted = Run.of(FLIGHT, change, rig=replace(FLIGHT.rig, time_shift_ns=10**8))
    np.testing.assert_array_equal(shifted.odometry.poses, clean.odometry.poses)


def cover(item):
    return [replace(item, images=(item.images[0] * 0,))] if isinstance(item, Frame) else [item]


def push(**errors):
    def change(item):
        if isinstance(item, Frame):
            return [item]
        return [item._replace(**{k: tuple(np.add(getattr(item, k), v)) for k, v in errors.items()})]

    return change


@pytest.mark.parametrize(
    ("fault", "duration_s", "reason", "counter"),
    [
        (cover, 4, "too few corners", "blind_frames"),
        (
            lambda item: [item] * isinstance(item, ImuSample),
            4,
            "camera was silent",
            "interrupted_frames",
        ),
        (lambda item: [item] * isinstance(item, Frame), 1, "IMU was silent", "interrupted_frames"),
        (push(accel_m_s2=[0, 12, 0]), 1.0, "contradict", "contradicted_frames"),
        (push(gyro_rad_s=[0, 0, 1]), 0.3, "contradict", "contradicted_frames"),
    ],
    ids=["covered lens", "silent camera", "silent IMU", "wild accelerometer", "wild gyroscope"],
)
def test_after_a_failure_a_new_session_rejoins_the_map(fault, duration_s, reason, counter, caplog):
    def change(age_s, item):
        return fault(item) if 6 < age_s < 6 + duration_s else [item]

    # A lap brings it back to its start.
    run = Run.of(replace(FLIGHT, duration_s=28, camera_hz=10), change)
    assert [reason in line for line in caplog.messages] == [True, True]  # the doubt and the restart
    assert list(run.server.ingest.robots["ada"].statistics.faults) == [counter]
    assert map_ids(run.server) == [0, 0]
    assert ate_m([(trajectories(run.server)["ada"], run.truth)]) < 0.06
    steps_m = np.linalg.norm(np.diff(run.odometry.poses[:, :3, 3], axis=0), axis=1)
    assert steps_m[np.diff(run.ages_s).argmax()] < 1e-9  # odometry resumes where it left off


def during(fault, start_s, duration_s):
    return lambda age_s, item: fault(item) if start_s < age_s < start_s + duration_s else [item]


def test_a_knock_is_ridden_out_in_silence(caplog):
    run = Run.of(FLIGHT, during(push(accel_m_s2=[100, 0, 0]), 3, 0.02))
    assert (map_ids(run.server), caplog.messages) == ([0], [])
    assert run.error_m < 0.04


def test_the_imu_bridges_two_seconds_of_darkness_which_is_reported(caplog):
    run = Run.of(replace(FLIGHT, duration_s=8), during(cover, 4, 2))
    assert map_ids(run.server) == [0]
    assert ["too few corners" in line for line in caplog.messages] == [True]
    assert 30 < run.robot.faults.counts["blind_frames"] < 50
    assert run.error_m < 0.06


def restamped(item, shift_s):
    stamp_ns = item.stamp_ns + round(shift_s * 1e9)
    return (
        replace(item, stamp_ns=stamp_ns)
        if isinstance(item, Frame)
        else item._replace(stamp_ns=stamp_ns)
    )


@pytest.mark.parametrize("shift_s", [1000, 0.5, -1000])
def test_an_outlier_stamp_changes_nothing(clean, shift_s):
    def change(age_s, item):
        return [restamped(item, shift_s), item] if age_s in (0.0, 3.0) else [item]

    np.testing.assert_array_equal(Run.of(FLIGHT, change).odometry.poses, clean.odometry.poses)


@pytest.mark.parametrize("shift_s", [1000, -1000])
def test_a_clock_that_steps_starts_a_new_session(shift_s):
    run = Run.of(FLIGHT, lambda age_s, item: [restamped(item, shift_s * (age_s > 3))])
    assert [count >= 5 for count in keyframe_counts(run.server)] == [True, True]
    assert run.robot.statistics.frames >= 110


@pytest.mark.parametrize(
    ("cameras", "imu_s", "warning"), [(2, 9, "using one camera"), (1, 3, "outside the IMU's")]
)
def test_a_sensor_that_falls_away_is_reported(cameras, imu_s, warning, caplog):
    def change(age_s, item):
        return [item] if isinstance(item, Frame) or age_s < imu_s else []

    assert Run.of(FLIGHT, change, rig=simulated_rig(cameras)).error_m < 0.04
    assert [warning in line for line in caplog.messages] == [True]


def test_dropped_frames_are_counted_reported_and_survived(caplog):
    def change(age_s, item):
        return [] if isinstance(item, Frame) and round(20 * age_s) in (50, 70, 71) else [item]

    run = Run.of(FLIGHT, change)
    assert (+run.robot.faults.counts, len(caplog.records)) == ({"missing_frames": 3}, 1)
    assert run.error_m < 0.04


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (cover, "corners"),
        (lambda item: [restamped(item, -500 * isinstance(item, ImuSample))], "same clock"),
        (lambda item: [item] if item.stamp_ns < FLIGHT.start_ns + 5e8 else [], "not moving enough"),
    ],
)
def test_a_robot_without_poses_says_what_it_waits_for(change, words, clean):
    robot = Robot("ada", FLIGHT.rig)
    for item in replace(FLIGHT, duration_s=1.5).read():
        assert not any(map(robot.add, change(item)))
    assert words in robot.waiting_for
    assert clean.robot.waiting_for is None
