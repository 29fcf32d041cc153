from dataclasses import replace

import numpy as np
import pytest

from mr_slam_descriptors.evaluation.error import ate_m
from mr_slam_descriptors.geometry import Trajectory
from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.recordings.asl import read_truths
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.sensors import Frame, ImuSample
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.simulation.flight import Flight
from mr_slam_descriptors.simulation.recorder import record, simulated_rig
from mr_slam_descriptors.simulation.world import World


class Run:
    """One robot and a server, over a recording that `change` may edit as it is read."""

    def __init__(self, folder, change=lambda age_s, item: [item], mono=False, time_shift_ns=0):
        recording = open_recording(folder, Settings(mono=mono))
        self.truth = read_truths({"": folder})[""]
        rig = replace(recording.calibration.rig, time_shift_ns=time_shift_ns)
        self.robot, self.server = Robot("ada", rig, Settings()), Server()
        estimates, self.messages = [], []
        for item in recording.read():
            for changed in change((item.stamp_ns - self.truth.stamps_ns[0]) * 1e-9, item):
                estimates += self.robot.add(changed)
        self.robot.finish()
        while self.robot.unacknowledged:
            data = self.robot.tick(len(self.messages) * 10**9)
            self.messages.append(decode(data))
            self.robot.receive(self.server.receive("ada", data))
        self.server.optimise()
        stamps_ns = np.array([each.stamp_ns for each in estimates])
        self.odometry = Trajectory(stamps_ns, np.array([each.T_odom_imu for each in estimates]))
        self.ages_s = (stamps_ns - self.truth.stamps_ns[0]) * 1e-9
        self.error_m = ate_m([(self.odometry, self.truth)])


@pytest.fixture(scope="module")
def hop(tmp_path_factory):
    """At rest for 2 s, in flight for 5 s, and at rest for 4 s."""
    folder = tmp_path_factory.mktemp("hop")
    record(folder, World.generate(13), Flight(6, take_off_s=2, landing_s=7), simulated_rig(2), 11)
    return folder


@pytest.mark.parametrize("mono", [True, False])
def test_odometry_starts_in_flight(fleet, mono):
    run = Run(fleet / "ada", mono=mono)
    assert run.ages_s[0] <= (2.0 if mono else 1.0)
    np.testing.assert_allclose(np.diff(run.ages_s), 0.05, atol=1e-6)
    assert run.error_m < (0.04 if mono else 0.02)


@pytest.mark.parametrize("mono", [True, False])
def test_odometry_starts_at_rest_and_holds_still(hop, mono):
    run = Run(hop, mono=mono)
    assert run.ages_s[0] < 0.6
    assert run.error_m < 0.03
    for resting in (run.ages_s < 2, run.ages_s > 8):
        assert np.ptp(run.odometry.poses[resting, :3, 3], axis=0).max() < 0.01


def test_a_track_is_described_far_less_often_than_it_is_sent(fleet):
    *messages, farewell = Run(fleet / "bob").messages
    keyframes = [message.keyframe for message in messages]
    assert len(keyframes) >= 16
    assert sum(k.described.sum() for k in keyframes) < 0.5 * sum(
        len(k.track_ids) for k in keyframes
    )
    assert (farewell.keyframe, farewell.tally.frames) == (None, 160)


@pytest.mark.parametrize("fault", ["covered lens", "silent IMU"])
def test_after_a_fault_a_new_session_starts_and_says_why(fleet, fault, caplog):
    def change(age_s, item):
        if fault == "covered lens" and isinstance(item, Frame) and 2.5 < age_s < 5.5:
            return [Frame(item.stamp_ns, tuple(np.zeros_like(image) for image in item.images))]
        return (
            []
            if fault == "silent IMU" and isinstance(item, ImuSample) and 3 < age_s < 4
            else [item]
        )

    run = Run(fleet / "ada", change)
    assert [session.robot for session in run.server.sessions] == ["ada", "ada"]
    assert ("images" if fault == "covered lens" else "IMU was silent") in caplog.text
    assert np.linalg.norm(np.diff(run.odometry.poses[:, :3, 3], axis=0), axis=1).max() < 0.15
    for session in run.server.sessions:
        assert ate_m([(run.server.trajectory(session), run.truth)]) < 0.03


def test_repeated_stamps_and_unusable_samples_change_nothing(fleet, caplog):
    def change(age_s, item):
        broken = ImuSample(item.stamp_ns + 1, (np.nan, 0.0, 0.0), (0.0, 0.0, 0.0))
        return [item, item, broken]

    clean, messy = Run(fleet / "bob"), Run(fleet / "bob", change)
    np.testing.assert_array_equal(messy.odometry.poses, clean.odometry.poses)
    assert len(caplog.records) == 3


def test_the_calibrated_time_shift_is_applied(fleet):
    def change(age_s, item):
        return [item if isinstance(item, Frame) else item._replace(stamp_ns=item.stamp_ns + 10**8)]

    clean, shifted = Run(fleet / "bob"), Run(fleet / "bob", change, time_shift_ns=10**8)
    np.testing.assert_array_equal(shifted.odometry.poses, clean.odometry.poses)
