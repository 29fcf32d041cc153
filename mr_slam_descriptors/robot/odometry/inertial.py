"""The IMU's state, and the propagation of that state and its error through IMU samples.

The error is right-invariant (Barrau and Bonnabel): R = Exp(dtheta) R', p = Exp(dtheta) p' + dp and
v = Exp(dtheta) v' + dv, where a prime marks the estimate. With this error, yaw and position stay
unobservable wherever the filter is linearised, so it needs no first-estimate Jacobians (FEJ).
"""

from dataclasses import dataclass, field

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.geometry import GRAVITY_M_S2
from mr_slam_descriptors.numerics.vectors import (
    column,
    cross,
    plus,
    rotate,
    scaled,
    store,
    turn,
    vector,
)
from mr_slam_descriptors.robot.odometry.imu_intrinsics import (
    GAIN_ENTRIES,
    ImuIntrinsics,
    correct_reading,
)
from mr_slam_descriptors.sensors.rig import ImuNoise

# The error state is rotation, position and velocity, and then the terms of `ImuIntrinsics`.
SIZE = 15 + len(GAIN_ENTRIES)
VELOCITY, MOTION = slice(6, 9), slice(0, 9)
BIAS, GYRO_BIAS, ACCEL_BIAS = slice(9, 15), slice(9, 12), slice(12, 15)
INTRINSICS, GYRO_GAIN, ACCEL_GAIN = slice(9, SIZE), slice(15, 21), slice(21, SIZE)

# A reading's noise is in both the residual and its Jacobian by the gains, which would shrink them.
# So a reading teaches the gains only as far as it exceeds a floor. That is the largest of these, in
# rad/s and m/s^2, a multiple of the noise density, and the scatter of the samples.
_LEAST_FLOORS, _FLOOR_PER_DENSITY = np.array([0.1, 1.5]), 25.0


@dataclass(frozen=True)
class ImuState:
    """The IMU's pose, velocity and intrinsics at one instant."""

    stamp_ns: int
    T_odom_imu: np.ndarray  # (4, 4)
    v_odom: np.ndarray  # (3,), m/s
    intrinsics: ImuIntrinsics = field(default_factory=ImuIntrinsics)

    def corrected(self, error: np.ndarray) -> "ImuState":
        """Return this state with an error (SIZE,) added to it."""
        T_odom_imu = self.T_odom_imu.copy()
        correct_poses(T_odom_imu[None], error[None, :6])
        v_rotated = T_odom_imu[:3, :3] @ self.T_odom_imu[:3, :3].T @ self.v_odom
        intrinsics = self.intrinsics.corrected(error[INTRINSICS])
        return ImuState(self.stamp_ns, T_odom_imu, v_rotated + error[VELOCITY], intrinsics)


def propagate(
    state: ImuState, samples: np.ndarray, end_ns: int, noise: ImuNoise
) -> tuple[ImuState, np.ndarray, np.ndarray]:
    """Return the state at `end_ns`, its error's transition matrix, and the process noise.

    `samples` are rows as `SampleBuffer.between` gives them, starting from the state's stamp. The
    intrinsics do not change, so the transition matrix (9, SIZE) has only the rows of the motion.
    """
    T, v, intrinsics = state.T_odom_imu.copy(), state.v_odom.copy(), state.intrinsics
    duration_s = (end_ns - state.stamp_ns) * 1e-9
    transition, process_noise = _integrate(
        T, v, intrinsics.terms, intrinsics.usual_reading, samples, duration_s, noise.as_array()
    )
    return ImuState(end_ns, T, v, intrinsics), transition, process_noise


@kernel("void(f8[:, :, :], f8[:, :])")
def correct_poses(poses: np.ndarray, errors: np.ndarray) -> None:
    """Add right-invariant errors (N, 6) to poses (N, 4, 4), in place."""
    for i in range(len(poses)):
        for axis in range(4):
            store(poses[i, :, axis], turn(vector(errors[i]), column(poses[i], axis)))
        store(poses[i, :, 3], plus(column(poses[i], 3), vector(errors[i, 3:]), 1.0))


@kernel_part
def _beyond_noise(excess: float, floor: float) -> float:
    """Shrink a reading towards zero, and all the way if it is within the floor."""
    return excess - floor**2 / excess if abs(excess) > floor else 0.0


@kernel_part
def _carry_errors(errors: np.ndarray, dt: float) -> None:
    """Carry errors of the motion, which are the columns of `errors` (9, N), over a time step."""
    for i in range(errors.shape[1]):
        tilt = cross((0.0, 0.0, -GRAVITY_M_S2), column(errors, i))
        for axis in range(3):
            errors[3 + axis, i] += dt * (errors[6 + axis, i] + tilt[axis] * dt / 2)
            errors[6 + axis, i] += dt * tilt[axis]


@kernel("f8[:, ::1]", "f8[::1]", "f8[::1]", "f8[::1]", "f8[:, ::1]", "f8", "f8[::1]")
def _integrate(
    T: np.ndarray,
    v: np.ndarray,
    terms: np.ndarray,
    usual_reading: np.ndarray,
    samples: np.ndarray,
    duration_s: float,
    densities: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Advance T and v in place by the midpoint rule. Return the transition matrix and the noise."""
    gravity = (0.0, 0.0, -GRAVITY_M_S2)
    transition, process_noise = np.eye(9, SIZE), np.zeros((SIZE, SIZE))
    motion_noise = process_noise[:9, :9]
    by_bias = np.zeros((9, 6))  # the Jacobian of one step
    reading, mean = np.empty(6), np.empty(6)  # at the midpoint, before and after its correction
    total = np.zeros(6)
    for k in range(len(samples) - 1):
        start, end = max(samples[k, 0], 0.0), min(samples[k + 1, 0], duration_s)
        if end <= start:
            continue
        dt = end - start
        share = (start + end) / 2 - samples[k, 0]
        share /= samples[k + 1, 0] - samples[k, 0]
        for i in range(6):
            reading[i] = (1 - share) * samples[k, 1 + i] + share * samples[k + 1, 1 + i]
            total[i] += reading[i] * dt
        correct_reading(terms, usual_reading, reading, mean)
        half_rotation = scaled(rotate(T, vector(mean)), dt / 2)
        accel = plus(gravity, turn(half_rotation, rotate(T, vector(mean[3:]))), 1.0)
        v_middle = plus(vector(v), accel, dt / 2)
        p_middle = plus(column(T, 3), v_middle, dt / 2)
        for axis in range(3):
            middle = turn(half_rotation, column(T, axis))
            velocity_by_gyro = plus(cross(v_middle, middle), cross(gravity, middle), dt / 2)
            position_by_gyro = plus(cross(p_middle, middle), velocity_by_gyro, dt / 2)
            store(by_bias[0:, axis], scaled(middle, -dt))
            store(by_bias[3:, axis], scaled(position_by_gyro, -dt))
            store(by_bias[6:, axis], scaled(velocity_by_gyro, -dt))
            store(by_bias[3:, 3 + axis], scaled(middle, -dt * dt / 2))
            store(by_bias[6:, 3 + axis], scaled(middle, -dt))
            store(T[:, axis], turn(half_rotation, middle))
        store(T[:, 3], plus(column(T, 3), v_middle, dt))
        store(v, plus(vector(v), accel, dt))

        _carry_errors(transition, dt)
        _carry_errors(motion_noise, dt)
        _carry_errors(motion_noise.T, dt)
        for i in range(9):
            for source in range(6):  # white noise enters as an error in the bias does
                transition[i, 9 + source] += by_bias[i, source]
                weighted = by_bias[i, source] * densities[source // 3] ** 2 / dt
                for j in range(9):
                    motion_noise[i, j] += weighted * by_bias[j, source]
    for term, (row, source) in enumerate(GAIN_ENTRIES):
        excess = total[source] / max(duration_s, 1e-9) - usual_reading[source]
        floor = max(
            _LEAST_FLOORS[source // 3],
            _FLOOR_PER_DENSITY * densities[source // 3],
            samples[:, 1 + source].std(),
        )
        transition[:, 15 + term] = -_beyond_noise(excess, floor) * transition[:, 9 + row]
    for source in range(6):
        process_noise[9 + source, 9 + source] = densities[2 + source // 3] ** 2 * duration_s
    return transition, process_noise
