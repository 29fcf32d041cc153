"""What a program may hand to a robot: reused buffers, wrong units, and clocks that misbehave."""

from dataclasses import replace

import numpy as np
import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.numerics.geometry import to_row
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.sensors.measurements import (
    Frame,
    ImuSample,
    Playtime,
    PoseSample,
    in_order,
)
from mr_slam_descriptors.sensors.rig import Rig
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.sensing import Simulation, simulated_rig
from mr_slam_descriptors.simulation.world import World

FLIGHT = Simulation(World.generate(14), Flight(7), simulated_rig(2), 1.5)


@pytest.fixture(scope="module", params=["IMU", "own odometry"])
def flight(request):
    """A rig and its measurements. Each frame comes before the sample that completes it."""
    if request.param == "IMU":
        return FLIGHT.rig, list(in_order(FLIGHT.frames(), FLIGHT.samples()))
    truth = replace(FLIGHT, camera_hz=40).truth()
    rows = zip(truth.stamps_ns.tolist(), to_row(truth.poses).tolist(), strict=True)
    poses = [PoseSample(stamp_ns, row[:3], row[3:]) for stamp_ns, row in rows]
    return Rig(FLIGHT.rig.cameras), list(in_order(FLIGHT.frames(), poses))


def restamped(item, stamp):
    return Frame(stamp, item.images) if isinstance(item, Frame) else item._replace(stamp_ns=stamp)


def deliver(rig, measurements):
    """Return the robot, its poses and the server, which must accept every message."""
    robot, server, now_ns = Robot("ada", rig), Server(), 0
    poses = [estimate.T_odom_imu for item in measurements for estimate in robot.add(item)]
    robot.finish()
    while robot.unacknowledged:
        now_ns += 10**9
        reply = server.receive("ada", robot.tick(now_ns), now_ns)
        assert reply
        robot.receive(reply)
    return robot, poses, server


def test_reused_buffers_give_the_same_poses_and_tracks(flight):
    rig, measurements = flight

    def through_buffers():
        for item in measurements:
            is_frame = isinstance(item, Frame)
            buffers = [np.array(each) for each in (item.images if is_frame else item[1:])]
            yield Frame(item.stamp_ns, buffers) if is_frame else type(item)(item[0], *buffers)
            for buffer in buffers:
                buffer[:] = 0

    (clean, expected, _), (robot, poses, _) = deliver(*flight), deliver(rig, through_buffers())
    assert len(expected) > 10
    np.testing.assert_array_equal(poses, expected)
    np.testing.assert_array_equal(robot.odometry.window.bearings, clean.odometry.window.bearings)


@pytest.mark.parametrize("wrong", [Frame, ImuSample | PoseSample, object])
@pytest.mark.parametrize(
    ("unit", "convert"),
    [
        ("seconds", lambda stamp_ns: stamp_ns / 1e9),
        ("milliseconds", lambda stamp_ns: stamp_ns // 10**6),
        ("microseconds", lambda stamp_ns: stamp_ns // 10**3),
    ],
)
def test_stamps_in_another_unit_are_refused_by_its_name(flight, unit, convert, wrong):
    rig, items = flight
    items = [restamped(x, convert(x.stamp_ns)) if isinstance(x, wrong) else x for x in items]
    with pytest.raises(InputError, match=f"stamped in {unit}"):
        deliver(rig, items)


@pytest.mark.parametrize("kind", [float, np.uint64])
def test_nanoseconds_of_any_numeric_type_give_the_same_poses(flight, kind):
    rig, items = flight
    items = [restamped(x, kind(x.stamp_ns - FLIGHT.start_ns + 10**9)) for x in items]
    np.testing.assert_array_equal(deliver(rig, items)[1], deliver(*flight)[1])


@pytest.mark.parametrize(
    "item",
    [Frame(1, ()), ImuSample(np.nan, (0,) * 3, (0,) * 3), PoseSample(1, (0,) * 3, (0, 0, 0, 1))],
)
def test_a_malformed_measurement_is_refused(item):
    with pytest.raises(InputError):
        Robot("ada", FLIGHT.rig).add(item)


def test_the_server_accepts_a_robot_whose_clock_stepped_back_at_once(flight):
    rig, items = flight
    step_ns = FLIGHT.start_ns + 110_000_000
    items = [restamped(x, x.stamp_ns - 1_900_000_000 * (x.stamp_ns > step_ns)) for x in items]
    robot, poses, _ = deliver(rig, items)
    assert poses
    assert 1 < robot.statistics.duration_s < 1.5


@pytest.mark.parametrize("start_ns", [-(10**12), 2**63])
def test_stamps_that_the_wire_cannot_hold_are_skipped_and_named(flight, start_ns):
    rig, items = flight
    items = [restamped(x, x.stamp_ns - FLIGHT.start_ns + start_ns) for x in items]
    robot, _, _ = deliver(rig, items)
    assert robot.faults.counts["stray_stamps"] == 30
    assert "not negative" in robot.waiting_for


@pytest.mark.parametrize("flight", ["own odometry"], indirect=True)
def test_a_keyframe_that_the_server_would_refuse_is_never_queued(flight, caplog):
    rig, items = flight
    T_imu_cam = rig.cameras[0].T_imu_cam.copy()
    T_imu_cam[0, 3] = 2e6
    deliver(Rig((replace(rig.cameras[0], T_imu_cam=T_imu_cam),)), items)
    assert "a keyframe cannot be sent, as a number is out of range" in caplog.text


def test_a_sensor_that_lags_in_a_shared_stream_adds_no_playing_time():
    playtime = Playtime(max_lag_ns=100)
    steps_ns = [playtime.advance(stamp_ns) for stamp_ns in (500, 450, 510, 460, 520)]
    assert steps_ns == [0, 0, 10, 0, 10]
