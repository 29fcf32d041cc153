"""The sensors that a robot carries, and their calibration."""

from dataclasses import dataclass, field

import numpy as np

from mr_slam_descriptors.sensors.camera import Camera


@dataclass(frozen=True)
class ImuNoise:
    """An IMU's continuous-time noise densities, named as in Kalibr's and EuRoC's files."""

    gyroscope_noise_density: float  # rad/s/sqrt(Hz)
    accelerometer_noise_density: float  # m/s^2/sqrt(Hz)
    gyroscope_random_walk: float  # rad/s^2/sqrt(Hz)
    accelerometer_random_walk: float  # m/s^3/sqrt(Hz)

    def as_array(self) -> np.ndarray:
        """Return the four densities in the order of the fields."""
        return np.array([*vars(self).values()], float)


NO_IMU = ImuNoise(0, 0, 0, 0)
# That of a typical consumer IMU. It stands in for each value that a calibration leaves out.
DEFAULT_IMU_NOISE = ImuNoise(
    gyroscope_noise_density=2e-4,
    accelerometer_noise_density=2e-3,
    gyroscope_random_walk=2e-5,
    accelerometer_random_walk=3e-3,
)


@dataclass(frozen=True)
class Rig:
    """A robot's cameras and IMU, with their calibration.

    A robot without an IMU brings its own odometry, and its base then takes the place of the IMU.
    """

    cameras: tuple[Camera, ...]  # one or two; corners are found in the first
    imu_noise: ImuNoise = NO_IMU
    time_shift_ns: int = 0  # what the IMU's clock reads when the cameras' reads zero
    T_base_imu: np.ndarray = field(default_factory=lambda: np.eye(4))
    readout_s: float = 0.0  # how long a rolling shutter takes from the first row to the last
    # The IMU's intrinsics: corrected = gain @ measured, less the bias for the accelerometer.
    accel_gain: np.ndarray = field(default_factory=lambda: np.eye(3))  # (3, 3)
    gyro_gain: np.ndarray = field(default_factory=lambda: np.eye(3))  # (3, 3)
    accel_bias_m_s2: np.ndarray = field(default_factory=lambda: np.zeros(3))  # (3,)

    @property
    def has_imu(self) -> bool:
        return self.imu_noise != NO_IMU
