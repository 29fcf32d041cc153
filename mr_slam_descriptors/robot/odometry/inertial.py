"""The IMU's state, and the propagation of that state and its error through IMU samples.

The error is right-invariant (Barrau and Bonnabel): R = Exp(dtheta) R', p = Exp(dtheta) p' + dp and
v = Exp(dtheta) v' + dv, where a prime marks the estimate. With this error, yaw and position stay
unobservable wherever the filter is linearised, so it needs no first-estimate Jacobians (FEJ).
"""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel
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
from mr_slam_descriptors.sensors.rig import ImuNoise

# The error state is rotation, position, velocity, gyroscope bias and accelerometer bias.
SIZE = 15
VELOCITY = slice(6, 9)
_AXES = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


@dataclass(frozen=True)
class ImuState:
    """The IMU's pose, velocity and biases at one instant."""

    stamp_ns: int
    T_odom_imu: np.ndarray  # (4, 4)
    v_odom: np.ndarray  # (3,), m/s
    bias: np.ndarray  # (6,): gyroscope, then accelerometer

    def corrected(self, error: np.ndarray) -> "ImuState":
        """Return this state with an error (15,) added to it."""
        T_odom_imu = self.T_odom_imu.copy()
        correct_poses(T_odom_imu[None], error[None, :6])
        v_rotated = T_odom_imu[:3, :3] @ self.T_odom_imu[:3, :3].T @ self.v_odom
        return ImuState(
            self.stamp_ns, T_odom_imu, v_rotated + error[VELOCITY], self.bias + error[9:]
        )


def propagate(
    state: ImuState, samples: np.ndarray, end_ns: int, noise: ImuNoise
) -> tuple[ImuState, np.ndarray, np.ndarray]:
    """Return the state at `end_ns`, its error's transition matrix, and the process noise.

    `samples` are rows as `SampleBuffer.between` gives them, starting from the state's stamp.
    """
    T, v, transition = state.T_odom_imu.copy(), state.v_odom.copy(), np.eye(SIZE)
    duration_s = (end_ns - state.stamp_ns) * 1e-9
    variances = np.square(noise.as_array())
    process_noise = _integrate(T, v, state.bias, samples, duration_s, variances, transition)
    return ImuState(end_ns, T, v, state.bias), transition, process_noise


@kernel("void(f8[:, :, :], f8[:, :])")
def correct_poses(poses: np.ndarray, errors: np.ndarray) -> None:
    """Add right-invariant errors (N, 6) to poses (N, 4, 4), in place."""
    for i in range(len(poses)):
        for axis in range(4):
            store(poses[i, :, axis], turn(vector(errors[i]), column(poses[i], axis)))
        store(poses[i, :, 3], plus(column(poses[i], 3), vector(errors[i, 3:]), 1.0))


@kernel("f8[:, ::1](f8[:, ::1], f8[::1], f8[::1], f8[:, ::1], f8, f8[::1], f8[:, ::1])")
def _integrate(
    T: np.ndarray,
    v: np.ndarray,
    bias: np.ndarray,
    samples: np.ndarray,
    duration_s: float,
    variances: np.ndarray,
    transition: np.ndarray,
) -> np.ndarray:
    """Advance T, v and `transition` in place by the midpoint rule. Return the process noise."""
    gravity = (0.0, 0.0, -GRAVITY_M_S2)
    process_noise = np.zeros((SIZE, SIZE))
    step = np.zeros((SIZE, SIZE))  # the transition matrix across one pair of samples
    mean = np.empty(6)  # the angular rate and specific force at the midpoint, less their biases
    for i in range(SIZE):
        step[i, i] = 1.0
    for k in range(len(samples) - 1):
        start, end = max(samples[k, 0], 0.0), min(samples[k + 1, 0], duration_s)
        if end <= start:
            continue
        dt = end - start
        share = (start + end) / 2 - samples[k, 0]
        share /= samples[k + 1, 0] - samples[k, 0]
        for i in range(6):
            mean[i] = (1 - share) * samples[k, 1 + i] + share * samples[k + 1, 1 + i] - bias[i]
        half_rotation = scaled(rotate(T, vector(mean)), dt / 2)
        accel = plus(gravity, turn(half_rotation, rotate(T, vector(mean[3:]))), 1.0)
        v_middle = plus(vector(v), accel, dt / 2)
        p_middle = plus(column(T, 3), v_middle, dt / 2)
        for axis in range(3):  # fill the columns of `step` that belong to this axis
            middle = turn(half_rotation, column(T, axis))
            tilt = cross(gravity, _AXES[axis])
            store(step[3:, axis], scaled(tilt, dt * dt / 2))
            store(step[6:, axis], scaled(tilt, dt))
            step[3 + axis, 6 + axis] = dt
            velocity_by_gyro = plus(cross(v_middle, middle), cross(gravity, middle), dt / 2)
            store(step[0:, 9 + axis], scaled(middle, -dt))
            store(
                step[3:, 9 + axis],
                scaled(plus(cross(p_middle, middle), velocity_by_gyro, dt / 2), -dt),
            )
            store(step[6:, 9 + axis], scaled(velocity_by_gyro, -dt))
            store(step[3:, 12 + axis], scaled(middle, -dt * dt / 2))
            store(step[6:, 12 + axis], scaled(middle, -dt))
            store(T[:, axis], turn(half_rotation, middle))
        store(T[:, 3], plus(column(T, 3), v_middle, dt))
        store(v, plus(vector(v), accel, dt))

        np.dot(step, transition.copy(), transition)
        process_noise = np.dot(np.dot(step, process_noise), step.T)
        for source in range(6):  # white noise enters as an error in the bias does
            process_noise[9 + source, 9 + source] += variances[2 + source // 3] * dt
            for i in range(9):
                for j in range(9):
                    process_noise[i, j] += (
                        step[i, 9 + source] * step[j, 9 + source] * variances[source // 3] / dt
                    )
    return process_noise
