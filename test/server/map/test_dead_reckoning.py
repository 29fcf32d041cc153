"""Where a robot is in the map after its odometry has started again."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from mr_slam_descriptors.numerics.geometry import angle_rad, inverse, level_alignment, pose
from mr_slam_descriptors.protocol.chain import TrackChain
from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.simulation.motion import Drive, Flight, Motion, Patrol
from mr_slam_descriptors.simulation.tracks import PERIOD_S, Scenery, TrackSimulation

from scenes import (
    error_m,
    flight_keyframes,
    joint_error_m,
    landmarks,
    live_poses,
    map_ids,
    send,
    serve,
    trajectories,
)

HALL, UNKNOWN = landmarks(0), landmarks(1)


@dataclass(frozen=True)
class Later:
    motion: Motion
    by_s: float

    def T_world_imu(self, times_s):
        return self.motion.T_world_imu(times_s + self.by_s)


def starting_at(T_odom_imu, keyframes):
    """Move keyframes into an odometry frame in which the first has this position and heading."""
    keyframes = list(keyframes)
    T_new_old = level_alignment(T_odom_imu, keyframes[0].T_odom_imu)
    return [replace(each, T_odom_imu=T_new_old @ each.T_odom_imu) for each in keyframes]


def stamped_after(last, gap_s, keyframes):
    shift_ns = last.stamp_ns + round(1e9 * gap_s) - keyframes[0].stamp_ns
    return [replace(each, stamp_ns=each.stamp_ns + shift_ns) for each in keyframes]


def assert_same_place(T_map_one, T_map_other, within_m):
    step = inverse(T_map_one) @ T_map_other
    assert np.linalg.norm(step[:3, 3]) < within_m
    assert angle_rad(step) < 0.02


@pytest.mark.parametrize("reset", [False, True], ids=["odometry carries on", "odometry is reset"])
@pytest.mark.parametrize("driven_m", [2, 6])
def test_a_restart_does_not_move_the_robot_in_a_map_that_it_has_joined(reset, driven_m):
    """The robot recognises nothing afterwards, so only the restart itself can place it."""
    drive = Drive(((7, driven_m, 0),))
    ada, bob, after = (
        [replace(k, imu=None, external=True) for k in TrackSimulation(w, m, n, seed).keyframes()]
        for w, m, n, seed in (
            (HALL, drive, 20, 1),
            (HALL, drive, 20, 2),
            (UNKNOWN, Later(drive, 9), 3, 3),
        )
    )
    server, bob = serve(ada=ada), starting_at(np.eye(4), bob)
    before = live_poses(bob, send(server, "bob", bob))[-1]
    after = starting_at(np.eye(4) if reset else bob[-1].T_odom_imu, after)
    after = stamped_after(bob[-1], 0.9, after)
    # Session 1 ended before its first keyframe.
    replies = send(server, "bob", after, session=2, start_s=20 * PERIOD_S + 0.5)
    assert [decode(each).map_id for each in replies] == [0, 0, 0]
    for T_map_imu in live_poses(after, replies):
        assert_same_place(before, T_map_imu, within_m=0.03)


@pytest.mark.parametrize("running_s", [70, 9], ids=["dark images", "silent camera"])
def test_after_a_long_gap_a_session_starts_a_map_of_its_own_with_no_jump(running_s):
    bob = flight_keyframes(HALL, 2, start_rad=0.8)[0]
    server = serve(ada=flight_keyframes(HALL, 1)[0])
    before = decode(send(server, "bob", bob)[-1])
    strange = starting_at(bob[-1].T_odom_imu, flight_keyframes(UNKNOWN, 3, count=1)[0])
    strange = stamped_after(bob[-1], 60, strange)
    after = decode(send(server, "bob", strange, session=1, start_s=running_s)[0])
    assert (before.map_id, after.map_id, map_ids(server)) == (0, 2, [0, 0, 2])
    np.testing.assert_allclose(after.T_map_odom, before.T_map_odom, atol=0.01)


@pytest.mark.parametrize(
    ("scenery", "motion", "count", "gap_s"),
    [
        (HALL, Flight(1), 30, 3),
        (Scenery.warehouse(6, 0), Patrol(1, 6, 100), 100, 1),
        (Scenery.warehouse(6, 0), Patrol(1, 6, 100), 100, 8),
    ],
    ids=["across a hall", "far and at once", "far and slowly"],
)
def test_a_robot_that_was_carried_back_to_its_start_is_found_again(scenery, motion, count, gap_s):
    first, second = (
        TrackSimulation(scenery, motion, count, 1),
        TrackSimulation(scenery, motion, 25, 2),
    )
    server, before = Server(), list(first.keyframes())
    after = stamped_after(before[-1], gap_s, starting_at(before[-1].T_odom_imu, second.keyframes()))
    send(server, "ada", before)
    replies = send(server, "ada", after, session=1, start_s=count * PERIOD_S + gap_s)
    assert decode(replies[-1]).map_id == 0
    passed = trajectories(server)["ada"].poses[24]
    assert_same_place(passed, live_poses(after, replies)[-1], within_m=0.03)
    server.adjust()
    truth = np.concatenate([first.truth().poses, second.truth().poses])
    assert joint_error_m(server, ada=truth) < 0.02


def test_the_map_does_not_follow_an_odometry_whose_scale_drifts_by_a_third():
    keyframes, truth = flight_keyframes(HALL, 1, count=45)
    steps = np.diff([each.T_odom_imu[:3, 3] for each in keyframes], axis=0)
    gained = np.cumsum(steps * np.interp(np.arange(44), [20, 26], [0, 0.3])[:, None], axis=0)
    incoming, outgoing, drifting = TrackChain(), TrackChain(), []
    for keyframe, shift in zip(keyframes, [np.zeros(3), *gained], strict=True):
        tracks = incoming.unpack(keyframe.T_odom_cam, keyframe.tracks)
        moved = replace(keyframe, T_odom_imu=pose(np.eye(3), shift) @ keyframe.T_odom_imu)
        drifting.append(replace(moved, tracks=outgoing.pack(moved.T_odom_cam, tracks)))
    replies = send(Server(), "ada", drifting)
    assert error_m(np.array([each.T_odom_imu for each in drifting]), truth) > 0.3
    assert error_m(live_poses(drifting, replies), truth) < 0.05
