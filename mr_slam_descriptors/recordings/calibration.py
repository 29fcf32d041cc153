"""Checks what a rig's calibration files say, and builds a `Rig` from it."""

from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.documents import Section
from mr_slam_descriptors.recordings.extrinsics import (
    extrinsics_to_base,
    extrinsics_to_imu,
    read_pose,
)
from mr_slam_descriptors.recordings.intrinsics import read_camera
from mr_slam_descriptors.recordings.keys import NOISE_KEYS
from mr_slam_descriptors.recordings.rig_files import CAMERAS, RigFiles
from mr_slam_descriptors.sensors.rig import DEFAULT_IMU_NOISE, ImuNoise, Rig

# These limits catch typing errors and wrong units. They are wider than any usual rig needs.
_MIN_BASELINE_M, _MAX_READOUT_S, _MAX_GAIN_ERROR = 0.005, 0.1, 0.2


@dataclass(frozen=True)
class Calibration:
    """A rig, with the files that describe it, so that an error can name them."""

    path: Path
    rig: Rig
    sources: tuple[str, ...]  # per camera: where its calibration is written
    bit_depths: tuple[int | None, ...] = (None, None)  # per camera, where it is stated
    topics: tuple[str, ...] = ()  # of the cameras and then the IMU; empty text where none is stated

    @property
    def further_entries(self) -> dict[str, dict[str, Any]]:
        """What the files state beyond the rig, by sensor, as `write_calibration` takes it."""
        names = [*CAMERAS[: len(self.rig.cameras)], "imu0"]
        return {
            name: {key: each for key, each in (("rostopic", topic), ("bit_depth", bits)) if each}
            for name, topic, bits in zip_longest(names, self.topics, self.bit_depths)
        }

    def check_size(self, camera: int, size: tuple[int, int], source: Path | str) -> None:
        """Refuse an image whose (width, height) is not that of its camera's calibration."""
        expected = self.rig.cameras[camera].size
        if size != expected:
            raise InputError(
                f"{source}: the image is {size[0]}x{size[1]}, but the calibration in "
                f"{self.sources[camera]} is for {expected[0]}x{expected[1]}; record at that size, "
                "or calibrate at this one"
            )


def read_calibration(path: Path | str, mono: bool = False, with_imu: bool = True) -> Calibration:
    """Read a rig from an ASL folder, or from files of Kalibr, OpenVINS, VINS-Fusion or ROS."""
    return build_calibration(RigFiles.read(Path(path), mono), with_imu)


def build_calibration(files: RigFiles, with_imu: bool) -> Calibration:
    """Check the entries of a rig's files, and build its calibration.

    Without an IMU, the rig's frame is the base whose poses the robot's own odometry gives.
    """
    is_on_imu = any(key in files.cameras[0] for key in ("T_cam_imu", "T_imu_cam"))
    if with_imu and not (files.imu or is_on_imu):
        raise InputError(
            f"{files.path}: found no calibration of imu0; give Kalibr's camera chain with "
            "T_cam_imu, a configuration of VINS-Fusion with 'imu: 1', or the robot's own odometry "
            "with --odometry"
        )
    imu = files.imu or Section(str(files.path), {})
    sections = [files.camera_section(camera) for camera in range(len(files.cameras))]
    if with_imu:
        extrinsics = [extrinsics_to_imu(section, imu) for section in sections]
    else:
        extrinsics = extrinsics_to_base(sections, imu)
    cameras = tuple(map(read_camera, sections, extrinsics))
    if len(cameras) == 2:
        baseline_m = np.linalg.norm((cameras[0].T_imu_cam - cameras[1].T_imu_cam)[:3, 3])
        if baseline_m < _MIN_BASELINE_M:
            raise sections[1].error(
                "cam1 is at the same position as cam0; is one a copy of the other?"
            )
    rig = Rig(cameras, readout_s=_readout_s(sections))
    if with_imu:
        rig = replace(
            rig,
            imu_noise=_imu_noise(imu),
            time_shift_ns=round(_first_cameras_time_s(sections, "timeshift_cam_imu") * 1e9),
            T_base_imu=read_pose(imu, "T_base_imu") if "T_base_imu" in imu else np.eye(4),
            accel_gain=_gain(imu, "accelerometer_gain"),
            gyro_gain=_gain(imu, "gyroscope_gain"),
            accel_bias_m_s2=_accel_bias_m_s2(imu),
        )
    sources = tuple(section.source for section in sections)
    return Calibration(
        files.path,
        rig,
        sources,
        tuple(map(_bit_depth, sections)),
        (*files.image_topics, files.imu_topic),
    )


def _first_cameras_time_s(sections: list[Section], key: str) -> float:
    """Return a time that is stated under cam0 for the whole rig, or zero if there is none."""
    if key in sections[0]:
        return sections[0].number(key)
    if key in sections[-1]:
        raise sections[-1].error(f"'{key}' is not read here; put it under cam0")
    return 0.0


def _readout_s(sections: list[Section]) -> float:
    readout_s = _first_cameras_time_s(sections, "readout_time")
    if not 0 <= readout_s <= _MAX_READOUT_S:
        raise sections[0].error(
            f"'readout_time' is {readout_s:g}, but must be 0 to {_MAX_READOUT_S} seconds"
        )
    return readout_s


def _bit_depth(section: Section) -> int | None:
    if "bit_depth" not in section:
        return None
    bits = section.number("bit_depth")
    if bits not in range(8, 17):
        raise section.error(f"'bit_depth' is {bits:g}, but must be a whole number from 8 to 16")
    return int(bits)


def _imu_noise(imu: Section) -> ImuNoise:
    """Return the noise densities, with the default for each that is left out."""
    stated = {key: imu.positive_number(key) for key in NOISE_KEYS if key in imu}
    return replace(DEFAULT_IMU_NOISE, **stated)


def _gain(imu: Section, key: str) -> np.ndarray:
    gain = imu.numbers(key, 9).reshape(3, 3) if key in imu else np.eye(3)
    error = np.abs(gain - np.eye(3)).max()
    if error > _MAX_GAIN_ERROR:
        raise imu.error(
            f"'{key}' differs from the identity by {error:g}, but at most {_MAX_GAIN_ERROR} is "
            "allowed; it corrects scale and misalignment, and not units or the order of the axes"
        )
    return gain


def _accel_bias_m_s2(imu: Section) -> np.ndarray:
    return imu.numbers("accelerometer_bias", 3) if "accelerometer_bias" in imu else np.zeros(3)
