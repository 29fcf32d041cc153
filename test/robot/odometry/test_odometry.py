"""Odometry on rendered images, for the rigs and motions that it promises to serve."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import pose
from mr_slam_descriptors.protocol.codec import decode, encode
from mr_slam_descriptors.protocol.records import Correction
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.sensors.measurements import Frame
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.simulation.motion import Drive, Flight
from mr_slam_descriptors.simulation.sensing import Simulation, simulated_rig
from mr_slam_descriptors.simulation.world import World

from rigs import wide_camera
from runs import Run

HALL = World.generate(13)
FLIGHT = Simulation(HALL, Flight(6), simulated_rig(1), 6)
BOTH_RIGS = pytest.mark.parametrize("cameras", [1, 2])


def with_camera(**changes):
    return replace(FLIGHT.rig, cameras=(replace(FLIGHT.rig.cameras[0], **changes),))


@BOTH_RIGS
def test_it_starts_in_flight_and_then_gives_a_pose_for_every_frame(cameras):
    run = Run.of(replace(FLIGHT, rig=simulated_rig(cameras)))
    assert run.ages_s[0] <= 2 / cameras
    np.testing.assert_allclose(np.diff(run.ages_s), 0.05, atol=1e-6)
    assert run.error_m < 0.04 / cameras


@BOTH_RIGS
def test_it_starts_at_rest_and_holds_still(cameras):
    run = Run.of(Simulation(HALL, Flight(6, take_off_s=2, landing_s=7), simulated_rig(cameras), 11))
    assert run.ages_s[0] < 1.0
    assert run.error_m < 0.03
    for resting in (run.ages_s < 2, run.ages_s > 8):
        assert np.ptp(run.odometry.poses[resting, :3, 3], axis=0).max() < 0.01


@BOTH_RIGS
def test_it_follows_a_ground_robot_that_cruises_waits_and_turns_on_the_spot(cameras):
    drive = Drive(((2, 0, 0), (11, 6, 0), (8, 0, 0), (5, 0, np.pi / 2), (5, 3, 0)))
    run = Run.of(Simulation(HALL, drive, simulated_rig(cameras), 31, seed=5))
    assert len(run.server.mapper.session_ids) == 1
    assert run.error_m < (0.08 if cameras == 1 else 0.03)


@pytest.mark.parametrize(
    "changes",
    [
        {"camera_hz": 10, "imu_hz": 100},
        {"camera_hz": 60, "imu_hz": 1000},
        {"camera_hz": 60, "imu_hz": 100},
        {"rig": with_camera(equidistant=True, distortion=np.array([0.01, 0.002, -0.002, 0]))},
        {"rig": replace(FLIGHT.rig, cameras=(wide_camera("ds"),))},
        {"rig": with_camera(size=(241, 161), intrinsics=np.array([155.0, 155, 120, 80]))},
        {"rig": with_camera(size=(1280, 720), intrinsics=np.array([800.0, 800, 640, 360]))},
    ],
    ids=["slow", "fast", "fast camera", "fisheye", "double sphere", "small", "large"],
)
def test_it_serves_other_rates_lenses_and_sizes(changes):
    run = Run.of(replace(FLIGHT, **changes))
    assert run.ages_s[0] <= 2
    assert run.error_m < 0.04


def test_it_learns_an_unstated_time_offset_and_an_error_in_the_extrinsics():
    def late_imu(age_s, item):
        return [
            item if isinstance(item, Frame) else item._replace(stamp_ns=item.stamp_ns + 15 * 10**6)
        ]

    tilt_rad = np.radians([0.6, -0.8, 1.0])
    tilt = pose(Rotation.from_rotvec(tilt_rad).as_matrix(), np.zeros(3))
    stated = with_camera(T_imu_cam=FLIGHT.rig.cameras[0].T_imu_cam @ tilt)
    run = Run.of(replace(FLIGHT, duration_s=12), late_imu, rig=stated)
    odometry = run.robot.odometry
    assert odometry.sample_time_ns(Frame(0, ())) == pytest.approx(15e6, abs=2e6)
    np.testing.assert_allclose(odometry.window.calibration[0, :3], -tilt_rad, atol=np.radians(0.3))
    assert run.error_m < 0.04


@pytest.mark.acceptance
def test_memory_stays_flat_for_half_an_hour():
    simulation = replace(FLIGHT, duration_s=1800)
    robot, resident_mb = Robot("ada", simulation.rig, Settings()), []
    for item in simulation.read():
        robot.add(item)
        if data := robot.tick(item.stamp_ns):
            message = decode(data)
            assert message.session == 0
            robot.receive(
                encode(Correction(message.boot_id, 0, message.sequence + 1, 0, 0, np.eye(4)))
            )
            _, pages, of_files, *_ = map(int, Path("/proc/self/statm").read_text().split())
            resident_mb.append((pages - of_files) * os.sysconf("SC_PAGE_SIZE") / 1e6)
    second_minute, last_minute = np.mean(resident_mb[150:300]), np.mean(resident_mb[-150:])
    print(f"resident: {second_minute:.1f} MB, then {last_minute:.1f} MB")
    assert len(resident_mb) > 4000
    assert last_minute - second_minute < 5  # keeping even the keyframes would add over 40
