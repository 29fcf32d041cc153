"""Records a simulation as an ASL folder, which is then read like any other."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from mr_slam_descriptors.errors import as_input_error
from mr_slam_descriptors.numerics.geometry import to_row
from mr_slam_descriptors.recordings.intrinsics import intrinsics_entries
from mr_slam_descriptors.recordings.truth import TRUTH_TABLE
from mr_slam_descriptors.sensors.camera import Camera
from mr_slam_descriptors.simulation.sensing import Simulation


def record(
    folder: Path, simulation: Simulation, on_frame: Callable[[], None] = lambda: None
) -> None:
    """Write a simulation's images, IMU samples, calibration and ground truth below `folder`."""
    root, rig, truth = folder / "mav0", simulation.rig, simulation.truth()
    with as_input_error(folder):
        stamps_ns, gyro, accel = map(np.array, zip(*simulation.samples(), strict=True))
        imu = np.hstack([gyro, accel]).round(7)
        _write_table(root / "imu0" / "data.csv", "w_x,w_y,w_z,a_x,a_y,a_z", stamps_ns, imu)
        (root / "imu0" / "sensor.yaml").write_text(yaml.safe_dump(asdict(rig.imu_noise)))
        rows = to_row(truth.poses)[:, [0, 1, 2, 6, 3, 4, 5]].round(7)
        _write_table(root / TRUTH_TABLE, "p_x,p_y,p_z,q_w,q_x,q_y,q_z", truth.stamps_ns, rows)

        names = np.array([f"{stamp_ns}.png" for stamp_ns in truth.stamps_ns])
        camera_folders = [root / f"cam{index}" for index in range(len(rig.cameras))]
        for camera_folder, camera in zip(camera_folders, rig.cameras, strict=True):
            _write_table(camera_folder / "data.csv", "filename", truth.stamps_ns, names)
            (camera_folder / "sensor.yaml").write_text(yaml.safe_dump(_sensor_file(camera)))
            (camera_folder / "data").mkdir(exist_ok=True)
        for name, frame in zip(names, simulation.frames(), strict=True):
            for camera_folder, image in zip(camera_folders, frame.images, strict=True):
                (camera_folder / "data" / name).write_bytes(
                    cv2.imencode(".png", image)[1].tobytes()
                )
            on_frame()


def _sensor_file(camera: Camera) -> dict[str, Any]:
    T_BS = {"rows": 4, "cols": 4, "data": camera.T_imu_cam.ravel().tolist()}
    return {"T_BS": T_BS, **intrinsics_entries(camera)}


def _write_table(path: Path, headings: str, stamps_ns: np.ndarray, values: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = np.column_stack([stamps_ns.astype(str), values.astype(str)])
    np.savetxt(path, rows, "%s", ",", header=f"timestamp [ns],{headings}", comments="#")
