"""The odometry's result for one frame, with its covariance."""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import skew
from mr_slam_descriptors.robot.odometry import inertial

# The filter takes the images' errors to be independent, which they are not. On real flights its
# standard deviations are too small by this factor, and it misses this error of the scale.
_INFLATION, _SCALE_ERROR = 2.0, 0.02
# It also misses this much drift in every direction: in m, and as a share of the displacement.
_DRIFT_M, _DRIFT_SHARE = 0.02, 0.01
_YAW_AND_POSITION = np.diag([0.0, 0, 1, 1, 1, 1])


@dataclass(frozen=True)
class Uncertainty:
    """What an estimate's covariances are computed from, when they are asked for."""

    of_filter: np.ndarray  # (9, 9): of the invariant rotation, position and velocity
    T_odom_window: np.ndarray  # (4, 4): the frame that the filter works in
    # This is (6, 6), of that frame's own invariant error. Restarts and recentring add to it.
    of_window: np.ndarray
    gyro_variance: float  # of the angular rate about each axis


@dataclass(frozen=True)
class Estimate:
    """The odometry's pose and velocity at one frame."""

    stamp_ns: int
    T_odom_imu: np.ndarray  # (4, 4)
    v_odom: np.ndarray  # (3,), m/s
    w_imu: np.ndarray  # (3,), rad/s
    uncertainty: Uncertainty | None = None  # a robot's own odometry has none

    def pose_covariance(self, T_imu_base: np.ndarray) -> np.ndarray:
        """Return the covariance (6, 6) of a base's position and rotation, in the odometry's axes.

        It is the error since the odometry started, so it grows without bound.
        """
        p_odom = (self.T_odom_imu @ T_imu_base)[:3, 3]
        jacobian = np.roll(_to_additive(p_odom), 3, axis=0)
        covariance = jacobian @ self._invariant_covariance() @ jacobian.T * _INFLATION**2
        covariance[:3, :3] += _SCALE_ERROR**2 * np.outer(p_odom, p_odom)
        covariance[:3, :3] += (_DRIFT_M**2 + _DRIFT_SHARE**2 * p_odom @ p_odom) * np.eye(3)
        return covariance

    def twist(self, T_imu_base: np.ndarray) -> np.ndarray:
        """Return a base's linear and angular velocity (6,), in its own frame."""
        v_imu = self.v_odom @ self.T_odom_imu[:3, :3]
        return _to_base(T_imu_base) @ np.append(v_imu, self.w_imu)

    def twist_covariance(self, T_imu_base: np.ndarray) -> np.ndarray:
        """Return the covariance (6, 6) of `twist`."""
        assert self.uncertainty
        R_window_imu = self.uncertainty.T_odom_window[:3, :3].T @ self.T_odom_imu[:3, :3]
        in_window = self.uncertainty.of_filter[inertial.VELOCITY, inertial.VELOCITY]
        v_imu = self.v_odom @ self.T_odom_imu[:3, :3]
        covariance = np.eye(6) * self.uncertainty.gyro_variance
        covariance[:3, :3] = _INFLATION**2 * R_window_imu.T @ in_window @ R_window_imu
        covariance[:3, :3] += _SCALE_ERROR**2 * np.outer(v_imu, v_imu)
        return _to_base(T_imu_base) @ covariance @ _to_base(T_imu_base).T

    def inherited_covariance(self, added_variances: np.ndarray | float = 0.0) -> np.ndarray:
        """Return `Uncertainty.of_window` for a frame that takes its yaw and position from here.

        `added_variances` (6,) are those of a further rotation and translation.
        """
        to_additive = _to_additive(self.T_odom_imu[:3, 3])
        additive = to_additive @ self._invariant_covariance() @ to_additive.T
        jacobian = _to_additive(-self.T_odom_imu[:3, 3]) @ _YAW_AND_POSITION
        return jacobian @ (additive + np.eye(6) * added_variances) @ jacobian.T

    def _invariant_covariance(self) -> np.ndarray:
        assert self.uncertainty
        T = self.uncertainty.T_odom_window
        adjoint = _to_additive(-T[:3, 3]) @ np.kron(np.eye(2), T[:3, :3])
        return adjoint @ self.uncertainty.of_filter[:6, :6] @ adjoint.T + self.uncertainty.of_window


def _to_additive(position: np.ndarray) -> np.ndarray:
    """Return the Jacobian of a rotation and a position by their invariant errors."""
    jacobian = np.eye(6)
    jacobian[3:, :3] = -skew(position)
    return jacobian


def _to_base(T_imu_base: np.ndarray) -> np.ndarray:
    """Return the matrix that takes the IMU's linear and angular velocity to a base's."""
    return np.kron(np.eye(2), T_imu_base[:3, :3].T) @ _to_additive(-T_imu_base[:3, 3]).T
