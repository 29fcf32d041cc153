"""Odometry on rendered images, with the faults of cheap sensors and their drivers."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from mr_slam_descriptors.numerics.geometry import from_vector
from mr_slam_descriptors.robot.odometry.calibration_error import READOUT
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample, in_order
from mr_slam_descriptors.sensors.rig import ImuNoise
from mr_slam_descriptors.simulation.motion import Cruise, Drive, Flight
from mr_slam_descriptors.simulation.sensing import Simulation, simulated_rig
from mr_slam_descriptors.simulation.world import World

from runs import Run
from scenes import map_ids

HALL = World.generate(21)
FLIGHT = Simulation(HALL, Flight(3), simulated_rig(1), 10, camera_hz=10)
PARKED = Simulation(HALL, Drive(((99, 0, 0),)), simulated_rig(1), 5, camera_hz=10)
STEREO = Simulation(HALL, Flight(3), simulated_rig(2), 4)


@cache
def frames_of(name):
    return list({"flight": FLIGHT, "parked": PARKED, "stereo": STEREO}[name].frames())


def fly(samples=None, frames=None, rig=FLIGHT.rig):
    measurements = in_order(samples or FLIGHT.samples(), frames or frames_of("flight"))
    run = Run(rig, measurements, FLIGHT.truth())
    assert map_ids(run.server) == [0]
    assert run.ages_s[0] < 3
    return run, run.robot.odometry._filter


def distorted(samples, gain=1.0, accel_bias=0.0):
    return [
        ImuSample(stamp_ns, tuple(np.dot(gain, gyro)), tuple(np.dot(gain, accel) + accel_bias))
        for stamp_ns, gyro, accel in samples
    ]


@pytest.mark.parametrize("bias", [(0, 0, -1.5), (1.0, -1.0, 0)])
def test_it_starts_in_flight_with_a_large_accelerometer_bias(bias):
    run, filter_ = fly(distorted(FLIGHT.samples(), accel_bias=bias))
    np.testing.assert_allclose(filter_.state.intrinsics.bias[3:], bias, atol=0.2)
    assert run.error_m < 0.1


def test_it_learns_the_scale_of_the_gyroscope():
    run, filter_ = fly(distorted(FLIGHT.samples(), gain=np.diag([1.0, 0.97, 1.05])))
    assert filter_.state.intrinsics.gain_error[2, 2] == pytest.approx(1 / 1.05 - 1, abs=0.015)
    assert run.error_m < 0.15


def test_the_intrinsics_that_a_rig_states_are_applied():
    gain, bias = np.diag([1.0, 0.95, 1.1]), np.array([0.5, 0, 1])
    inverse = np.linalg.inv(gain)
    rig = replace(FLIGHT.rig, gyro_gain=inverse, accel_gain=inverse, accel_bias_m_s2=inverse @ bias)
    run, _ = fly(distorted(FLIGHT.samples(), gain, bias), rig=rig)
    np.testing.assert_allclose(run.odometry.poses, fly()[0].odometry.poses, atol=1e-3)


@pytest.mark.parametrize("factor", [0.05, 50])
def test_the_stated_noise_is_only_a_hint(factor):
    noise = ImuNoise(*factor * FLIGHT.rig.imu_noise.as_array())
    assert fly(rig=replace(FLIGHT.rig, imu_noise=noise))[0].error_m < 0.05


def test_it_follows_a_time_offset_that_drifts():
    drifting = [
        each._replace(stamp_ns=each.stamp_ns + (each.stamp_ns - FLIGHT.start_ns) // 500)
        for each in FLIGHT.samples()
    ]
    run, filter_ = fly(drifting)
    assert filter_.clock.terms[0] == pytest.approx(0.02, abs=0.003)
    assert run.error_m < 0.06


def test_jitter_of_the_stamps_is_told_from_frames_that_really_come_unevenly():
    rng, frames = np.random.default_rng(0), frames_of("flight")
    late = [replace(each, stamp_ns=each.stamp_ns + round(rng.normal(0, 8e6))) for each in frames]
    run, filter_ = fly(frames=late)
    assert filter_.clock.terms[2] == pytest.approx(0, abs=0.15)
    assert run.error_m < 0.06

    class Uneven(Simulation):
        def truth(self):
            times_s = np.arange(100) / 10 + np.random.default_rng(0).normal(0, 0.008, 100)
            poses = self.motion.T_world_imu(times_s)
            return replace(super().truth(), stamps_ns=self._stamps_ns(times_s), poses=poses)

    run, filter_ = fly(frames=list(Uneven(**vars(FLIGHT)).frames()))
    assert filter_.clock.terms[2] == pytest.approx(1, abs=0.15)
    assert run.error_m < 0.06


def test_it_learns_the_readout_time_of_a_rolling_shutter():
    run, filter_ = fly(frames=list(replace(FLIGHT, readout_s=0.03).frames()))
    assert filter_.window.calibration[0, READOUT] == pytest.approx(0.03, abs=0.01)
    assert run.error_m < 0.1


@pytest.mark.parametrize("lag", [-1, 0, 2])
def test_stereo_images_are_paired_by_their_content(lag):
    frames = frames_of("stereo")
    slipped = [
        Frame(frames[index].stamp_ns, (frames[index].images[0], frames[index - lag].images[1]))
        for index in range(2, len(frames) - 2)
    ]
    run = Run(STEREO.rig, in_order(STEREO.samples(), slipped), STEREO.truth())
    assert run.robot.intake.pairing.lag == lag
    assert run.error_m < 0.08


@pytest.mark.parametrize("degrees", [0.15, -0.25])
def test_a_bent_stereo_rig_is_not_taken_for_slipped_pairs(degrees):
    first, second = STEREO.rig.cameras
    bent = replace(
        second, T_imu_cam=second.T_imu_cam @ from_vector(np.eye(6)[0] * np.radians(degrees))
    )
    rig = replace(STEREO.rig, cameras=(first, bent))
    run = Run(rig, in_order(STEREO.samples(), frames_of("stereo")), STEREO.truth())
    assert (run.robot.intake.pairing.lag, map_ids(run.server)) == (0, [0])


def test_a_parked_robot_starts_although_its_camera_pauses_first():
    frames = frames_of("parked")
    run = Run(PARKED.rig, in_order(PARKED.samples(), frames[:3] + frames[38:]), PARKED.truth())
    assert run.ages_s[0] < 4.7


def test_a_failure_does_not_spoil_the_calibration_that_is_passed_on():
    def dead(sample):
        age_s = (sample.stamp_ns - FLIGHT.start_ns) * 1e-9
        return ImuSample(sample.stamp_ns, (0.0,) * 3, (0.0,) * 3) if age_s > 10.5 else sample

    flight = replace(FLIGHT, duration_s=11.5)
    run = Run(flight.rig, in_order(map(dead, flight.samples()), flight.frames()), flight.truth())
    assert run.robot.faults.counts["contradicted_frames"]
    assert np.abs(run.robot.odometry.calibration.settled.imu.gain_error).max() < 0.01


@pytest.mark.parametrize("onset_s", [-1, 2])
def test_a_parked_robot_stays_whatever_its_accelerometer_says(onset_s, caplog):
    samples = list(PARKED.samples())
    onset = sum(each.stamp_ns < PARKED.start_ns + onset_s * 10**9 for each in samples)
    samples[onset:] = distorted(samples[onset:], accel_bias=(0.7, 0, 0.7))
    run = Run(PARKED.rig, in_order(samples, frames_of("parked")), PARKED.truth())
    distances_m = np.linalg.norm(run.odometry.poses[:, :3, 3], axis=1)
    assert run.ages_s[-1] > 4.8
    assert distances_m.max() < 0.2
    assert distances_m[-1] < 0.02
    assert any("images stand still" in line for line in caplog.messages) == (onset_s > 0)


def test_a_car_with_one_camera_keeps_going():
    run = Run.of(Simulation(World.street(5, 160), Cruise(5), simulated_rig(1), 16, 5, 10, 100))
    assert map_ids(run.server) == [0]
    assert run.ages_s[0] < 4
    assert run.error_m < 2  # of 140 m


def test_the_covariances_cover_the_errors_and_are_not_idle():
    robot, truth = Robot("ada", FLIGHT.rig), FLIGHT.truth()
    measurements = in_order(FLIGHT.samples(), frames_of("flight"))
    estimates = [each for item in measurements for each in robot.add(item)]
    times_s = (np.array([each.stamp_ns for each in estimates]) - truth.stamps_ns[0]) * 1e-9
    before, now, after = (FLIGHT.motion.T_world_imu(times_s + shift) for shift in (-1e-4, 0, 1e-4))
    true_velocities = np.einsum("nji,nj->ni", now[:, :3, :3], (after - before)[:, :3, 3] / 2e-4)
    true_positions = (estimates[0].T_odom_imu @ np.linalg.inv(now[0]) @ now)[:, :3, 3]
    scores, base = [], np.eye(4)
    for each, velocity, position in zip(estimates, true_velocities, true_positions, strict=True):
        errors = each.twist(base)[:3] - velocity, each.T_odom_imu[:3, 3] - position
        covariances = each.twist_covariance(base)[:3, :3], each.pose_covariance(base)[:3, :3]
        scores.append(
            [e @ np.linalg.solve(C, e) / 3 for e, C in zip(errors, covariances, strict=True)]
        )
    assert (np.mean(scores, axis=0) < 1.5).all()
    assert (np.mean(scores, axis=0) > 0.02).all()
