"""The filter alone, on tracks whose noise is exactly what it assumes."""

import numpy as np

from mr_slam_descriptors.numerics.geometry import inverse, transform, unit
from mr_slam_descriptors.robot.odometry.filter import Filter
from mr_slam_descriptors.robot.odometry.samples import SampleBuffer
from mr_slam_descriptors.robot.odometry.tracker import TrackedFrame
from mr_slam_descriptors.robot.odometry.update import update
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.sensing import Simulation, simulated_rig

from scenes import error_between, landmarks, true_state

DEVIATIONS = np.repeat([0.005, 0.01, 0.02, 0.02, 0.05], 3)


def fly(seed, duration_s, recentre_every=0):
    """Yields the filter and the true state after each update, and how far the origin has moved."""
    rng, points = np.random.default_rng(seed), landmarks(seed, 500).points
    flight, rig = Flight(seed), simulated_rig(1)
    simulation, imu = Simulation(None, flight, rig, duration_s, seed, camera_hz=10), SampleBuffer()
    for sample in simulation.samples():
        imu.append(sample)
    start = true_state(flight, 0, simulation.start_ns).corrected(
        rng.normal(0, DEVIATIONS) * (np.arange(15) < 9)
    )
    filter_, shift = Filter(rig, start, np.diag(DEVIATIONS**2)), np.zeros(3)
    ids, visible = np.zeros(len(points), int), np.zeros(len(points), bool)
    for step, stamp_ns in enumerate(simulation.truth().stamps_ns.tolist()):
        imu_ns = stamp_ns + round(1e9 * filter_.time_offset_s)
        filter_.predict(imu, imu_ns)
        T_world_cam = true_state(flight, step / 10).T_odom_imu @ rig.cameras[0].T_imu_cam
        rays = unit(transform(inverse(T_world_cam), points))
        new, visible = (rays[:, 2] > 0.75) & ~visible, rays[:, 2] > 0.75
        ids[new] = ids.max() + 1 + np.arange(new.sum())
        order = np.flatnonzero(visible)[np.argsort(ids[visible])]
        observed = unit(rng.normal(rays[order], filter_.window.noise_rad))
        filter_.add_clone(TrackedFrame(stamp_ns, ids[order], observed[:, None], ()))
        update(filter_, None)
        if recentre_every and step % recentre_every == 0:
            shift = shift + filter_.recentre()
        yield filter_, true_state(flight, (imu_ns - simulation.start_ns) * 1e-9), shift


def test_the_filter_is_consistent():
    """NEES of orientation, position and velocity, per degree of freedom, is near one."""
    scores = []
    for seed in range(12):
        for filter_, truth, _ in fly(seed, 20):
            error = error_between(filter_.state, truth)[:9]
            P = filter_.covariance[filter_.imu_rows, filter_.imu_rows][:9, :9]
            scores.append(error @ np.linalg.solve(P, error) / 9)
    print(f"mean NEES per degree of freedom: {np.mean(scores):.2f}")
    assert 0.5 < np.mean(scores) < 1.5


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
    np.testing.assert_allclose(*positions, atol=0.03)
    np.testing.assert_allclose(np.diag(moved.covariance)[moved.imu_rows][2:6], 0, atol=1e-12)
