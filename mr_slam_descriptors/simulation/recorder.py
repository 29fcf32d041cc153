"""Records a simulated flight as an ASL folder, which is then read like any other."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from mr_slam_descriptors.camera import Camera
from mr_slam_descriptors.errors import blaming
from mr_slam_descriptors.geometry import pose, to_row
from mr_slam_descriptors.recordings.asl import TRUTH_TABLE
from mr_slam_descriptors.sensors import ImuNoise, Rig
from mr_slam_descriptors.simulation.flight import Flight, imu_errors
from mr_slam_descriptors.simulation.world import World

CAMERA_HZ, IMU_HZ = 20, 200
_NOISE_GREY_LEVELS = 2.0


def simulated_rig(cameras: int) -> Rig:
    R_imu_cam = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
    lens = np.array([310.0, 310.0, 242.0, 158.0]), np.array([-0.2, 0.05, 0.0, 0.0])
    mounts = [pose(R_imu_cam, np.array([0.04, left_m, 0.01])) for left_m in (0.05, -0.06)]
    return Rig(
        tuple(Camera(T_imu_cam, (480, 320), *lens) for T_imu_cam in mounts[:cameras]),
        ImuNoise(2e-4, 2e-3, 2e-5, 2e-3),
    )


def record(
    folder: Path,
    world: World,
    flight: Flight,
    rig: Rig,
    duration_s: float,
    on_image: Callable[[], None] = lambda: None,
) -> None:
    root, rng = folder / "mav0", np.random.default_rng(flight.seed)
    clock_ns = 1_700_000_000_000_000_000 + int(rng.integers(10**12))  # no two robots agree
    with blaming(folder):
        times_s = np.arange(-1, duration_s * IMU_HZ) / IMU_HZ
        imu = flight.imu(times_s) + imu_errors(rig.imu_noise, len(times_s), IMU_HZ, rng)
        stamps_ns = clock_ns + np.rint(times_s * 1e9).astype(np.int64)
        _write_table(root / "imu0" / "data.csv", "w_x,w_y,w_z,a_x,a_y,a_z", stamps_ns, imu.round(7))
        (root / "imu0" / "sensor.yaml").write_text(yaml.safe_dump(asdict(rig.imu_noise)))

        frames = slice(1, None, IMU_HZ // CAMERA_HZ)
        poses, stamps_ns = flight.T_world_imu(times_s[frames]), stamps_ns[frames]
        truth = to_row(poses)[:, [0, 1, 2, 6, 3, 4, 5]].round(7)
        _write_table(root / TRUTH_TABLE, "p_x,p_y,p_z,q_w,q_x,q_y,q_z", stamps_ns, truth)
        names = np.array([[f"{stamp_ns}.png"] for stamp_ns in stamps_ns])
        for index, camera in enumerate(rig.cameras):
            place = root / f"cam{index}"
            _write_table(place / "data.csv", "filename", stamps_ns, names)
            (place / "sensor.yaml").write_text(yaml.safe_dump(_sensor_file(camera)))
            (place / "data").mkdir(exist_ok=True)
            rays, gain = pixel_rays(camera), rng.uniform(0.6, 1.0)
            for (name,), T_world_imu in zip(names, poses, strict=True):
                image = gain * world.render(T_world_imu @ camera.T_imu_cam, rays)
                image += _NOISE_GREY_LEVELS * rng.standard_normal(image.shape, np.float32)
                _, png = cv2.imencode(".png", image.clip(0, 255).astype(np.uint8))
                (place / "data" / name).write_bytes(png.tobytes())
                on_image()


def pixel_rays(camera: Camera) -> np.ndarray:
    width, height = camera.size
    pixels = np.indices((height, width), float)[::-1].reshape(2, -1).T
    return camera.bearings(pixels).T.reshape(3, height, width).astype(np.float32, order="C")


def _sensor_file(camera: Camera) -> dict[str, Any]:
    return {
        "T_BS": {"rows": 4, "cols": 4, "data": camera.T_imu_cam.ravel().tolist()},
        "resolution": list(camera.size),
        "camera_model": "pinhole",
        "intrinsics": camera.intrinsics.tolist(),
        "distortion_model": "equidistant" if camera.equidistant else "radial-tangential",
        "distortion_coefficients": camera.distortion.tolist(),
    }


def _write_table(path: Path, headings: str, stamps_ns: np.ndarray, values: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = np.column_stack([stamps_ns.astype(str), values.astype(str)])
    np.savetxt(path, rows, "%s", ",", header=f"timestamp [ns],{headings}", comments="#")
