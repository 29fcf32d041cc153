import numpy as np

from mr_slam_descriptors.numerics.geometry import GRAVITY_M_S2
from mr_slam_descriptors.robot.odometry.inertial import BIAS, MOTION, SIZE, ImuState, propagate
from mr_slam_descriptors.sensors.rig import ImuNoise
from mr_slam_descriptors.simulation.motion import Flight, perfect_imu

from scenes import error_between, true_state

NOISE = ImuNoise(1e-3, 2e-2, 1e-6, 1e-6)
FLIGHT, TIMES_S = Flight(5), np.arange(-0.002, 1.01, 0.005)
SAMPLES = np.column_stack([TIMES_S, perfect_imu(FLIGHT, TIMES_S)])[:202]


def test_perfect_samples_reproduce_the_flight():
    end, _, _ = propagate(true_state(FLIGHT, 0), SAMPLES, 10**9, NOISE)
    np.testing.assert_allclose(end.T_odom_imu, FLIGHT.T_world_imu(np.ones(1))[0], atol=1e-4)


def numerical_transition(start, samples, end_ns):
    end, transition, _ = propagate(start, samples, end_ns, NOISE)
    moved = (propagate(start.corrected(d), samples, end_ns, NOISE)[0] for d in 1e-6 * np.eye(SIZE))
    return transition, np.column_stack([error_between(end, each)[MOTION] for each in moved]) / 1e-6


def test_the_transition_matrix_is_the_derivative():
    transition, numerical = numerical_transition(true_state(FLIGHT, 0), SAMPLES, 10**9)
    np.testing.assert_allclose(transition[:, : BIAS.stop], numerical[:, : BIAS.stop], atol=1e-3)


def test_only_readings_well_beyond_the_noise_teach_the_gains():
    start, times_s = ImuState(0, np.eye(4), np.ones(3)), np.arange(11) * 0.005
    strong = np.column_stack([times_s, np.tile([2, -3, 2, 30, 40, -30], (11, 1))])
    transition, numerical = numerical_transition(start, strong, 50_000_000)
    np.testing.assert_allclose(transition, numerical, rtol=0.01, atol=1e-4)
    transition, numerical = numerical_transition(start, strong * [1, *[0.02] * 6], 50_000_000)
    assert numerical[:, BIAS.stop :].any()
    assert not transition[:, BIAS.stop :].any()


def test_covariance_at_rest_grows_as_theory_says():
    samples = np.column_stack([TIMES_S, np.zeros((len(TIMES_S), 5)), TIMES_S * 0 + GRAVITY_M_S2])
    state = ImuState(0, np.eye(4), np.zeros(3))
    variances = np.diag(propagate(state, samples[:202], 10**9, NOISE)[2])
    yaw, height, climb = variances[[2, 5, 8]]
    np.testing.assert_allclose([yaw, height, climb], [1e-6, 4e-4 / 3, 4e-4], rtol=0.01)
