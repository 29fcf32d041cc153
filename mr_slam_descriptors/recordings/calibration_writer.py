"""Saves a `Rig` as a camera chain and an IMU file in Kalibr's form."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.numerics.geometry import inverse
from mr_slam_descriptors.recordings.intrinsics import intrinsics_entries
from mr_slam_descriptors.recordings.rig_files import CAMERAS, yaml_files
from mr_slam_descriptors.sensors.camera import Camera
from mr_slam_descriptors.sensors.rig import Rig

Entries = dict[str, Any]


def write_calibration(
    directory: Path | str, rig: Rig, further: Mapping[str, Entries] | None = None
) -> None:
    """Write `camchain.yaml`, and `imu.yaml` if the rig has an IMU, for `read_calibration`.

    `further` gives by sensor the entries that a rig does not hold, such as `rostopic`.
    """
    directory, further = Path(directory), further or {}
    check_free(directory)
    chain = {
        name: _camera_entries(camera, rig.has_imu)
        for name, camera in zip(CAMERAS, rig.cameras, strict=False)
    }
    chain["cam0"]["readout_time"] = float(rig.readout_s)
    files = {"camchain.yaml": chain}
    if rig.has_imu:
        chain["cam0"]["timeshift_cam_imu"] = float(rig.time_shift_ns / 1e9)
        files["imu.yaml"] = {"imu0": _imu_entries(rig)}
    with as_input_error(directory):
        directory.mkdir(parents=True, exist_ok=True)
        for file, sensors in files.items():
            document = {name: own | further.get(name, {}) for name, own in sensors.items()}
            text = yaml.safe_dump(document, default_flow_style=None, sort_keys=False, width=120)
            (directory / file).write_text(text)


def check_free(directory: Path) -> None:
    """Refuse a folder whose files would be mixed with a new calibration."""
    if present := yaml_files(directory):
        raise InputError(
            f"{directory}: holds {present[0].name}, which would be read together with the new "
            "calibration; give a folder without YAML files"
        )


def _camera_entries(camera: Camera, has_imu: bool) -> Entries:
    if has_imu:
        return {"T_cam_imu": inverse(camera.T_imu_cam).tolist(), **intrinsics_entries(camera)}
    return {"T_base_cam": camera.T_imu_cam.tolist(), **intrinsics_entries(camera)}


def _imu_entries(rig: Rig) -> Entries:
    return {
        **{key: float(density) for key, density in asdict(rig.imu_noise).items()},
        "T_base_imu": rig.T_base_imu.tolist(),
        "accelerometer_gain": rig.accel_gain.tolist(),
        "gyroscope_gain": rig.gyro_gain.tolist(),
        "accelerometer_bias": rig.accel_bias_m_s2.tolist(),
    }
