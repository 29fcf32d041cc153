"""Input from which little or nothing can be estimated never raises out of a robot."""

import logging
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from mr_slam_descriptors.numerics.geometry import pose, to_row, unit
from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.robot.odometry.external import ExternalOdometry
from mr_slam_descriptors.robot.odometry.filter import Filter
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame, Tracker
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.sensors.measurements import Frame, PoseSample, in_order
from mr_slam_descriptors.sensors.rig import Rig
from mr_slam_descriptors.simulation.motion import Drive, Flight
from mr_slam_descriptors.simulation.sensing import Simulation, simulated_rig
from mr_slam_descriptors.simulation.world import World

MOTIONS = {"flight": Flight(7), "parked": Drive(((99, 0, 0),)), "spin": Drive(((30, 0, 12),))}


@pytest.mark.parametrize("camera_hz", [0.6, 10])
@pytest.mark.parametrize("motion", MOTIONS)
def test_degenerate_input_gives_only_finite_poses_and_readable_messages(motion, camera_hz):
    simulation = Simulation(
        World.generate(14), MOTIONS[motion], simulated_rig(1), 15 / camera_hz, 0, camera_hz, 100
    )
    truth, frames = replace(simulation, camera_hz=20).truth(), list(simulation.frames())
    rows = zip(truth.stamps_ns.tolist(), to_row(truth.poses).tolist(), strict=True)
    poses = [PoseSample(stamp_ns, row[:3], row[3:]) for stamp_ns, row in rows]
    sources = [(simulation.rig, list(simulation.samples())), (Rig(()), poses)]
    (camera,) = simulation.rig.cameras
    in_millimetres = replace(camera, intrinsics=camera.intrinsics * [0.01, 0.01, 1, 1])
    black = [Frame(each.stamp_ns, (each.images[0] * 0,)) for each in frames]
    sights = [(camera, frames), (camera, black), (in_millimetres, frames)]
    for (rig, samples), (lens, images) in product(sources, sights):
        robot = Robot("ada", replace(rig, cameras=(lens,)))
        estimates = [each for item in in_order(samples, images) for each in robot.add(item)]
        robot.finish()
        assert np.isfinite([each.T_odom_imu for each in estimates]).all()
        assert estimates or robot.waiting_for
        assert decode(robot.tick(0)).robot == "ada"


@pytest.mark.parametrize("offset_rad", [1e-6, 1e-16])
def test_false_matches_at_the_epipole_of_slow_images_move_no_pose(offset_rad, monkeypatch):
    """The robot backs 4 m between images, so the landmark starts at the last camera's centre."""
    rng = np.random.default_rng(0)

    def observe(_, frame):
        rays = unit(np.column_stack([rng.normal(0, offset_rad, (40, 2)), np.ones(40)]))
        ids = frame.stamp_ns // period_ns * 20 + np.arange(40)
        return TrackedFrame(frame.stamp_ns, ids, rays[:, None], ())

    period_ns = 1_666_666_667
    monkeypatch.setattr(Tracker, "observe", observe)
    odometry = ExternalOdometry(Rig(simulated_rig(1).cameras), 150, logging.getLogger())
    for index in range(20):
        odometry.samples.append(PoseSample(index * period_ns, (-4.0 * index, 0, 0), (0, 0, 0, 1)))
    for index in range(19):
        odometry.process(Frame(index * period_ns, (np.zeros((320, 480), np.uint8),)))
        given = pose(np.eye(3), np.array([-4.0 * index, 0, 0]))
        np.testing.assert_allclose(odometry.window.T_odom_imu[-1], given, atol=0.01)


def test_singular_equations_make_the_odometry_start_again(monkeypatch, caplog):
    flight = Simulation(World.generate(14), Flight(7), simulated_rig(2), 2.5)
    robot, solve = Robot("ada", flight.rig), Filter.solve

    def solve_or_fail(self, equations):
        if self.window.clones[-1].stamp_ns == flight.start_ns + 10**9:
            raise np.linalg.LinAlgError("Singular matrix")
        return solve(self, equations)

    monkeypatch.setattr(Filter, "solve", solve_or_fail)
    estimates = [each for item in flight.read() for each in robot.add(item)]
    assert caplog.messages[0] == "odometry is starting again: the tracks gave singular equations"
    assert estimates[-1].stamp_ns > flight.start_ns + 2 * 10**9


def test_singular_equations_leave_the_given_poses_in_the_window(monkeypatch):
    def fail(*_):
        raise np.linalg.LinAlgError("Singular matrix")

    robot = Robot("ada", Rig(simulated_rig(1).cameras))
    monkeypatch.setattr(np.linalg, "solve", fail)
    for index in range(6):
        robot.add(PoseSample(index * 10**8, (0.1 * index, 0, 0), (0, 0, 0, 1)))
        robot.add(Frame(index * 10**8, (np.zeros((320, 480), np.uint8),)))
    np.testing.assert_allclose(robot.odometry.window.T_odom_imu[:, 0, 3], 0.1 * np.arange(6))
