"""Checks what a rig's calibration files say, and builds a `Rig` from it."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.documents import Section
from mr_slam_descriptors.recordings.extrinsics import (
    extrinsics_to_base,
    extrinsics_to_imu,
    read_pose,
)
from mr_slam_descriptors.recordings.intrinsics import read_camera
from mr_slam_descriptors.recordings.rig_files import RigFiles
from mr_slam_descriptors.sensors.rig import ImuNoise, Rig

# This limit catches a copied entry. It is wider than any usual rig needs.
_MIN_BASELINE_M = 0.005


@dataclass(frozen=True)
class Calibration:
    """A rig, with the files that describe it, so that an error can name them."""

    path: Path
    rig: Rig
    sources: tuple[str, ...]  # per camera: where its calibration is written
    bit_depths: tuple[int | None, ...] = (None, None)  # per camera, where it is stated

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
    """Read a rig from an ASL folder, or from Kalibr's, OpenVINS's or ROS's files."""
    return build_calibration(RigFiles.read(Path(path), mono), with_imu)


def build_calibration(files: RigFiles, with_imu: bool) -> Calibration:
    """Check the entries of a rig's files, and build its calibration.

    Without an IMU, the rig's frame is the base whose poses the robot's own odometry gives.
    """
    if with_imu and not files.imu:
        raise InputError(
            f"{files.path}: found no calibration of imu0; give a folder with Kalibr's camera chain "
            "and IMU file, or the robot's own odometry with --odometry"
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
    rig = Rig(cameras)
    if with_imu:
        time_shift_ns = _time_shift_ns(sections)
        T_base_imu = read_pose(imu, "T_base_imu") if "T_base_imu" in imu else np.eye(4)
        rig = Rig(cameras, _imu_noise(imu), time_shift_ns, T_base_imu)
    sources = tuple(section.source for section in sections)
    return Calibration(files.path, rig, sources, tuple(map(_bit_depth, sections)))


def _time_shift_ns(sections: list[Section]) -> int:
    """Return Kalibr's time offset between the cameras and the IMU, which is read from cam0."""
    if "timeshift_cam_imu" in sections[0]:
        return round(float(sections[0].numbers("timeshift_cam_imu", 1)[0]) * 1e9)
    if "timeshift_cam_imu" in sections[-1]:
        raise sections[-1].error("'timeshift_cam_imu' is not read here; put it under cam0")
    return 0


def _bit_depth(section: Section) -> int | None:
    if "bit_depth" not in section:
        return None
    bits = section.numbers("bit_depth", 1)[0]
    if bits not in range(8, 17):
        raise section.error(f"'bit_depth' is {bits:g}, but must be a whole number from 8 to 16")
    return int(bits)


def _imu_noise(imu: Section) -> ImuNoise:
    densities = {field.name: float(imu.numbers(field.name, 1)[0]) for field in fields(ImuNoise)}
    for name, density in densities.items():
        if density <= 0:
            raise imu.error(f"'{name}' is {density:g}, but must be positive")
    return ImuNoise(**densities)
