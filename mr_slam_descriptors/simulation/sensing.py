"""Simulates the measurements of a rig that moves through a world."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import Trajectory, pose
from mr_slam_descriptors.sensors.camera import Camera
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample, Measurement, in_order
from mr_slam_descriptors.sensors.rig import ImuNoise, Rig
from mr_slam_descriptors.simulation.motion import Motion, perfect_imu
from mr_slam_descriptors.simulation.world import World

_NOISE_GREY_LEVELS = 2.0
_SHUTTER_BANDS = 32
_BIAS_DEVIATIONS = np.repeat([0.02, 0.05], 3)  # rad/s, m/s^2


def simulated_rig(cameras: int) -> Rig:
    """Return a rig with an IMU and one or two cameras that look along the body's x axis."""
    R_imu_cam = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
    intrinsics = np.array([310.0, 310.0, 242.0, 158.0])
    distortion = np.array([-0.2, 0.05, 0.0, 0.0])
    extrinsics = [pose(R_imu_cam, np.array([0.04, left_m, 0.01])) for left_m in (0.05, -0.06)]
    return Rig(
        tuple(
            Camera(T_imu_cam, (480, 320), intrinsics, distortion)
            for T_imu_cam in extrinsics[:cameras]
        ),
        ImuNoise(2e-4, 2e-3, 2e-5, 2e-3),
    )


@dataclass(frozen=True)
class Simulation:
    """One robot's recording, with rendered images and a noisy IMU."""

    world: World
    motion: Motion
    rig: Rig
    duration_s: float
    seed: int = 0  # of the noise, the lighting and the clock
    camera_hz: int = 20
    imu_hz: int = 200
    readout_s: float = 0.0  # of a rolling shutter

    @property
    def start_ns(self) -> int:
        """The first frame's stamp. It depends on the seed, so that robots' clocks disagree."""
        return 1_700_000_000_000_000_000 + self.seed % 1000 * 987_654_321_000

    def truth(self) -> Trajectory:
        """Return the true pose at each frame."""
        times_s = np.arange(round(self.duration_s * self.camera_hz)) / self.camera_hz
        return Trajectory(self._stamps_ns(times_s), self.motion.T_world_imu(times_s))

    def samples(self) -> Iterator[ImuSample]:
        """Yield the IMU's samples, with white noise and a bias that does a random walk."""
        rng, rate_hz = np.random.default_rng([self.seed, 0]), self.imu_hz
        white, walk = np.repeat(self.rig.imu_noise.as_array(), 3).reshape(2, 6)
        biases = rng.normal(0, _BIAS_DEVIATIONS, (1, 6))
        for start_s in np.arange(-0.1, self.duration_s + 0.1):
            times_s = start_s + np.arange(rate_hz) / rate_hz
            biases = biases[-1] + rng.normal(0, walk / rate_hz**0.5, (rate_hz, 6)).cumsum(axis=0)
            values = perfect_imu(self.motion, times_s) + rng.normal(biases, white * rate_hz**0.5)
            for stamp_ns, row in zip(
                self._stamps_ns(times_s).tolist(), values.tolist(), strict=True
            ):
                yield ImuSample(stamp_ns, tuple(row[:3]), tuple(row[3:]))

    def frames(self) -> Iterator[Frame]:
        """Yield the rendered frames, with sensor noise and a random gain for each camera."""
        rng, truth = np.random.default_rng([self.seed, 1]), self.truth()
        cameras = [(c.T_imu_cam, pixel_rays(c), rng.uniform(0.6, 1.0)) for c in self.rig.cameras]
        for stamp_ns in truth.stamps_ns.tolist():
            images = []
            for T_imu_cam, rays, gain in cameras:
                light = np.float32(gain) * self._expose(stamp_ns, T_imu_cam, rays)
                light += _NOISE_GREY_LEVELS * rng.standard_normal(light.shape, np.float32)
                images.append(light.clip(0, 255).astype(np.uint8))
            yield Frame(stamp_ns, tuple(images))

    def read(self) -> Iterator[Measurement]:
        """Yield all measurements in order of time, as a recording does."""
        return in_order(self.samples(), self.frames())

    def _expose(self, stamp_ns: int, T_imu_cam: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """Render one image. A rolling shutter renders each band of rows at its own time."""
        count = _SHUTTER_BANDS if self.readout_s else 1
        delays_s = self.readout_s * ((np.arange(count) + 0.5) / count - 0.5)
        poses = self.motion.T_world_imu((stamp_ns - self.start_ns) * 1e-9 + delays_s) @ T_imu_cam
        return np.vstack(list(map(self.world.render, poses, np.array_split(rays, count, axis=1))))

    def _stamps_ns(self, times_s: np.ndarray) -> np.ndarray:
        return self.start_ns + np.rint(times_s * 1e9).astype(np.int64)


def pixel_rays(camera: Camera) -> np.ndarray:
    """Return the unit ray through every pixel, as (3, H, W)."""
    width, height = camera.size
    pixels = np.indices((height, width), float)[::-1].reshape(2, -1).T
    return camera.bearings(pixels).T.reshape(3, height, width).astype(np.float32, order="C")
