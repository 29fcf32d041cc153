"""The filter alone, on tracks whose noise is exactly what it assumes."""

from dataclasses import replace

import numpy as np

from mr_slam_descriptors.numerics.geometry import inverse, transform, unit
from mr_slam_descriptors.robot.odometry.inertial import SIZE
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame
from mr_slam_descriptors.robot.odometry.update import update
from mr_slam_descriptors.sensors.measurements import Frame
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.sensing import Simulation, simulated_rig

from scenes import error_between, filter_at, landmarks, true_state

DEVIATIONS = np.repeat([0.005, 0.01, 0.02], 3)


def fly(seed, duration_s, recentre_every=0, accel_density=2e-3):
    """Yields the filter and the true state after each update, and how far the origin has moved."""
    rng, points = np.random.default_rng(seed), landmarks(seed, 500).points
    flight, rig = Flight(seed), simulated_rig(1)
    noisy = replace(
        rig, imu_noise=replace(rig.imu_noise, accelerometer_noise_density=accel_density)
    )
    simulation, imu = (
        Simulation(None, flight, noisy, duration_s, seed, camera_hz=10),
        SampleBuffer(),
    )
    for sample in simulation.samples():
        imu.append(sample)
    error = np.pad(rng.normal(0, DEVIATIONS), (0, SIZE - len(DEVIATIONS)))
    start = true_state(flight, 0, simulation.start_ns).corrected(error)
    filter_, shift = filter_at(rig, start, np.diag(DEVIATIONS**2), imu), np.zeros(3)
    ids, visible = np.zeros(len(points), int), np.zeros(len(points), bool)
    for step, stamp_ns in enumerate(simulation.truth().stamps_ns.tolist()):
        imu_ns = filter_.clock.imu_time_ns(Frame(stamp_ns, ()))
        filter_.predict(imu, imu_ns)
        T_world_cam = true_state(flight, step / 10).T_odom_imu @ rig.cameras[0].T_imu_cam
        rays = unit(transform(inverse(T_world_cam), points))
        new, visible = (rays[:, 2] > 0.75) & ~visible, rays[:, 2] > 0.75
        ids[new] = ids.max() + 1 + np.arange(new.sum())
        order = np.flatnonzero(visible)[np.argsort(ids[visible])]
        observed = unit(rng.normal(rays[order], filter_.window.noise_rad))
        filter_.add_clone(TrackedFrame(stamp_ns, ids[order], observed[:, None], ()))
        update(filter_, None)
        if recentre_every and step > 50 and step % recentre_every == 0:  # once the scale is known
            shift = shift + filter_.recentre()
        yield filter_, true_state(flight, (imu_ns - simulation.start_ns) * 1e-9), shift


def test_the_filter_is_consistent():
    """NEES of orientation, position and velocity, per degree of freedom, is near one."""
    scores = []
    for seed in range(12):
        for filter_, truth, _ in fly(seed, 20):
            error = error_between(filter_.state, truth)[:9]
            P = filter_.motion_covariance
            scores.append(error @ np.linalg.solve(P, error) / 9)
    print(f"mean NEES per degree of freedom: {np.mean(scores):.2f}")
    assert 0.5 < np.mean(scores) < 1.5


def test_it_measures_vibration_which_then_does_not_inflate_the_scale():
    speed_ratios, densities = [], []
    for seed in range(6):
        states = [
            (f.state, truth, f.noise_estimator.noise) for f, truth, _ in fly(seed, 15, 0, 0.1)
        ]
        speeds = [
            np.linalg.norm([own.v_odom, true.v_odom], axis=1) for own, true, _ in states[-50:]
        ]
        speed_ratios.append(np.divide(*np.sum(speeds, axis=0)))
        densities.append(states[-1][2].accelerometer_noise_density)
    print(f"scale {np.mean(speed_ratios):.3f}, density {np.mean(densities):.3f}")
    assert 0.06 < np.mean(densities) < 0.12
    assert abs(np.mean(speed_ratios) - 1) < 0.06


def test_yaw_and_position_never_become_known():
    *_, (filter_, _, _) = fly(0, 10)
    deviations = np.sqrt(np.diag(filter_.covariance)[filter_.imu_rows])
    assert (deviations[2:6] > 0.9 * DEVIATIONS[2:6]).all()
    assert (deviations[:2] < 0.5 * DEVIATIONS[:2]).all()


def test_moving_the_origin_keeps_the_path_and_bounds_the_covariance():
    *_, (fixed, _, _) = fly(1, 10)
    *_, (moved, _, shift) = fly(1, 10, recentre_every=9)
    assert np.linalg.norm(shift) > 2
    positions = moved.state.T_odom_imu[:3, 3] + shift, fixed.state.T_odom_imu[:3, 3]
    np.testing.assert_allclose(*positions, atol=0.05)
    np.testing.assert_allclose(np.diag(moved.covariance)[moved.imu_rows][2:6], 0, atol=1e-12)
