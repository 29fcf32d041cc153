"""Checks what a rig's calibration files say, and builds a `Rig` from it."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.numerics.geometry import inverse, pose
from mr_slam_descriptors.recordings.documents import Section, agree
from mr_slam_descriptors.recordings.rig_files import RigFiles
from mr_slam_descriptors.recordings.ros_camera import CROPPED
from mr_slam_descriptors.sensors.camera import Camera
from mr_slam_descriptors.sensors.rig import ImuNoise, Rig

_RADIAL_TANGENTIAL = ("radial-tangential", "radtan", "plumb_bob", "rational_polynomial", "none")
_IS_EQUIDISTANT = dict.fromkeys(_RADIAL_TANGENTIAL, False) | {"equidistant": True}
# These limits catch typing errors and wrong units. They are wider than any usual rig needs.
_MIN_SIDE_PX, _MAX_SIDE_PX = 64, 8192
_MIN_BASELINE_M, _MAX_LEVER_ARM_M = 0.005, 10.0
# These allow for a matrix that was typed with only two or three decimals.
_ORTHONORMAL_TOLERANCE, _SAME_POSE_TOLERANCE = 1e-2, 1e-3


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
        extrinsics = [_extrinsics_to_imu(section, imu) for section in sections]
    else:
        extrinsics = _extrinsics_to_base(sections, imu)
    cameras = tuple(map(_camera, sections, extrinsics))
    if len(cameras) == 2:
        baseline_m = np.linalg.norm((cameras[0].T_imu_cam - cameras[1].T_imu_cam)[:3, 3])
        if baseline_m < _MIN_BASELINE_M:
            raise sections[1].error(
                "cam1 is at the same position as cam0; is one a copy of the other?"
            )
    rig = Rig(cameras)
    if with_imu:
        time_shift_ns = _time_shift_ns(sections)
        T_base_imu = _pose(imu, "T_base_imu") if "T_base_imu" in imu else np.eye(4)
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


def _camera(section: Section, T_imu_cam: np.ndarray) -> Camera:
    """Check a camera's intrinsics, and build its model."""
    if "intrinsics" not in section:
        raise section.error("'intrinsics' is missing; add it, or put a ROS camera file beside it")
    model = section.entries.get("camera_model", "pinhole")
    if model != "pinhole":
        raise section.error(f"camera_model is '{model}'; only pinhole is supported")
    lens = str(section["distortion_model"])
    if lens not in _IS_EQUIDISTANT:
        raise section.error(
            f"distortion_model is '{lens}'; use one of {', '.join(_IS_EQUIDISTANT)}"
        )
    size, intrinsics = section.numbers("resolution", 2), section.numbers("intrinsics", 4)
    if size.min() < _MIN_SIDE_PX or size.max() > _MAX_SIDE_PX:
        raise section.error(f"each side of the resolution must be {_MIN_SIDE_PX} to {_MAX_SIDE_PX}")
    has_centre_inside = (intrinsics[2:] > 0).all() and (intrinsics[2:] < size).all()
    if intrinsics[:2].min() <= 0 or not (has_centre_inside or section.entries.get(CROPPED)):
        raise section.error(
            f"intrinsics {intrinsics.tolist()} contradict the resolution {size[0]:g}x{size[1]:g}; "
            "expected positive [fx, fy, cx, cy], with the centre inside the image"
        )
    resolution = int(size[0]), int(size[1])
    return Camera(
        T_imu_cam, resolution, intrinsics, _distortion(section, lens), _IS_EQUIDISTANT[lens]
    )


def _distortion(section: Section, lens: str) -> np.ndarray:
    """Return 4 or 8 distortion coefficients, from Kalibr's key or from EuRoC's."""
    kalibr_key, euroc_key = "distortion_coeffs", "distortion_coefficients"
    if (
        kalibr_key in section
        and euroc_key in section
        and not agree(section[euroc_key], section[kalibr_key])
    ):
        raise section.error(f"'{kalibr_key}' contradicts '{euroc_key}'; keep only one")
    if lens == "none":
        return np.zeros(4)
    counts = (4,) if _IS_EQUIDISTANT[lens] else (4, 5, 8)
    coefficients = section.numbers(kalibr_key if kalibr_key in section else euroc_key, *counts)
    if len(coefficients) == 5:  # plumb_bob is the rational model with a denominator of 1
        return np.pad(coefficients, (0, 3))
    return coefficients


def _extrinsics_to_base(sections: list[Section], imu: Section) -> list[np.ndarray]:
    """Return T_base_cam of each camera, for a robot that has its own odometry.

    One camera's T_base_cam also places the other, through their extrinsics to the IMU.
    """
    on_base = [section for section in sections if "T_base_cam" in section]
    if len(on_base) == len(sections):
        return [_pose(section, "T_base_cam") for section in sections]
    if on_base:
        T_base_imu = _pose(on_base[0], "T_base_cam") @ inverse(_extrinsics_to_imu(on_base[0], imu))
        return [T_base_imu @ _extrinsics_to_imu(section, imu) for section in sections]
    if "T_base_imu" in imu:
        return [_pose(imu, "T_base_imu") @ _extrinsics_to_imu(section, imu) for section in sections]
    if all("T_BS" in section for section in sections):
        return [_pose(section.section("T_BS"), "data") for section in sections]
    raise sections[0].error(
        "the camera's pose on the body that the odometry follows is missing: add T_base_cam, or "
        "add T_base_imu to imu0"
    )


def _extrinsics_to_imu(section: Section, imu: Section) -> np.ndarray:
    """Return T_imu_cam, from whichever of T_BS, T_imu_cam and T_cam_imu are given."""
    stated = []
    if "T_BS" in section:
        T_imu_body = inverse(_pose(imu.section("T_BS"), "data")) if "T_BS" in imu else np.eye(4)
        stated.append(T_imu_body @ _pose(section.section("T_BS"), "data"))
    if "T_imu_cam" in section:
        stated.append(_pose(section, "T_imu_cam"))
    if "T_cam_imu" in section:
        stated.append(inverse(_pose(section, "T_cam_imu")))
    if not stated:
        raise section.error("the camera's pose on the IMU is missing: T_BS, T_cam_imu or T_imu_cam")
    if not np.allclose(stated, stated[0], atol=_SAME_POSE_TOLERANCE):
        raise section.error("its T_BS, T_cam_imu or T_imu_cam contradict each other; keep only one")
    return stated[0]


def _pose(section: Section, key: str) -> np.ndarray:
    """Read a rigid 4x4 transform, and make its rotation exactly orthonormal."""
    T = section.numbers(key, 16).reshape(4, 4)
    R = T[:3, :3]
    rigid = np.allclose(R @ R.T, np.eye(3), atol=_ORTHONORMAL_TOLERANCE) and np.allclose(
        T[3], [0, 0, 0, 1]
    )
    if not rigid or np.linalg.det(R) < 0:
        raise section.error(f"'{key}' is not a rotation and translation, written row by row")
    lever_arm_m = np.linalg.norm(T[:3, 3])
    if lever_arm_m > _MAX_LEVER_ARM_M:
        raise section.error(f"'{key}' reaches {lever_arm_m:.0f} m; is its position in metres?")
    return pose(Rotation.from_matrix(R).as_matrix(), T[:3, 3])


def _imu_noise(imu: Section) -> ImuNoise:
    densities = {field.name: float(imu.numbers(field.name, 1)[0]) for field in fields(ImuNoise)}
    for name, density in densities.items():
        if density <= 0:
            raise imu.error(f"'{name}' is {density:g}, but must be positive")
    return ImuNoise(**densities)
