"""The sensors that a robot carries, and their calibration."""

from dataclasses import astuple, dataclass, field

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
        return np.array(astuple(self))


NO_IMU = ImuNoise(0, 0, 0, 0)


@dataclass(frozen=True)
class Rig:
    """A robot's cameras and IMU, with their calibration.

    A robot without an IMU brings its own odometry, and its base then takes the place of the IMU.
    """

    cameras: tuple[Camera, ...]  # one or two; corners are found in the first
    imu_noise: ImuNoise = NO_IMU
    time_shift_ns: int = 0  # what the IMU's clock reads when the cameras' reads zero
    T_base_imu: np.ndarray = field(default_factory=lambda: np.eye(4))

    @property
    def has_imu(self) -> bool:
        return self.imu_noise != NO_IMU
