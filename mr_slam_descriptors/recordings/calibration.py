"""Checks what a rig's files say, and makes a `Rig` of it."""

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
_SIDES_PX = (64, 8192)
_MIN_BASELINE_M, _MAX_REACH_M = 0.005, 10.0


@dataclass(frozen=True)
class Calibration:
    path: Path
    rig: Rig
    sources: tuple[str, ...]  # per camera: where its calibration is written
    bit_depths: tuple[int | None, ...] = (None, None)  # per camera, where it is stated

    def check_size(self, camera: int, size: tuple[int, int], source: Path | str) -> None:
        if size != (expected := self.rig.cameras[camera].size):
            raise InputError(
                f"{source}: the image is {size[0]}x{size[1]}, but the calibration in "
                f"{self.sources[camera]} is for {expected[0]}x{expected[1]}; record at that size, "
                "or calibrate at this one"
            )


def read_calibration(path: Path | str, mono: bool = False, with_imu: bool = True) -> Calibration:
    return build_calibration(RigFiles.read(Path(path), mono), with_imu)


def build_calibration(files: RigFiles, with_imu: bool) -> Calibration:
    """Without an IMU, the rig's frame is the base whose poses the robot's own odometry gives."""
    if with_imu and not files.imu:
        raise InputError(
            f"{files.path}: found no calibration of imu0; give a folder with Kalibr's camera chain "
            "and IMU file, or the robot's own odometry with --odometry"
        )
    imu = files.imu or Section(str(files.path), {})
    views = [files.view(camera) for camera in range(len(files.views))]
    mounts = [_mount_on_imu(view, imu) for view in views] if with_imu else _on_base(views, imu)
    cameras = tuple(map(_camera, views, mounts))
    if len(cameras) == 2:
        baseline_m = np.linalg.norm((cameras[0].T_imu_cam - cameras[1].T_imu_cam)[:3, 3])
        if baseline_m < _MIN_BASELINE_M:
            raise views[1].error(
                "cam1 is at the same position as cam0; is one a copy of the other?"
            )
    rig = Rig(cameras)
    if with_imu:
        shifted = "timeshift_cam_imu" in views[0]
        if not shifted and "timeshift_cam_imu" in views[-1]:
            raise views[-1].error("'timeshift_cam_imu' is not read here; put it under cam0")
        shift_s = views[0].numbers("timeshift_cam_imu", 1)[0] if shifted else 0
        T_base_imu = _pose(imu, "T_base_imu") if "T_base_imu" in imu else np.eye(4)
        rig = Rig(cameras, _imu_noise(imu), round(shift_s * 1e9), T_base_imu)
    sources = tuple(view.source for view in views)
    return Calibration(files.path, rig, sources, tuple(map(_bit_depth, views)))


def _bit_depth(view: Section) -> int | None:
    if "bit_depth" not in view:
        return None
    if (bits := view.numbers("bit_depth", 1)[0]) not in range(8, 17):
        raise view.error(f"'bit_depth' is {bits:g}, but must be a whole number from 8 to 16")
    return int(bits)


def _camera(view: Section, T_imu_cam: np.ndarray) -> Camera:
    if "intrinsics" not in view:
        raise view.error("'intrinsics' is missing; add it, or put a ROS camera file beside it")
    if (model := view.entries.get("camera_model", "pinhole")) != "pinhole":
        raise view.error(f"camera_model is '{model}'; only pinhole is supported")
    if (lens := str(view["distortion_model"])) not in _IS_EQUIDISTANT:
        raise view.error(f"distortion_model is '{lens}'; use one of {', '.join(_IS_EQUIDISTANT)}")
    size, intrinsics = view.numbers("resolution", 2), view.numbers("intrinsics", 4)
    if size.min() < _SIDES_PX[0] or size.max() > _SIDES_PX[1]:
        raise view.error(f"each side of the resolution must be {_SIDES_PX[0]} to {_SIDES_PX[1]}")
    is_centred = (intrinsics[2:] > 0).all() and (intrinsics[2:] < size).all()
    if intrinsics[:2].min() <= 0 or not (is_centred or view.entries.get(CROPPED)):
        raise view.error(
            f"intrinsics {intrinsics.tolist()} contradict the resolution {size[0]:g}x{size[1]:g}; "
            "expected positive [fx, fy, cx, cy], with the centre inside the image"
        )
    distortion = "distortion_coeffs" if "distortion_coeffs" in view else "distortion_coefficients"
    if "distortion_coefficients" in view and not agree(
        view["distortion_coefficients"], view[distortion]
    ):
        raise view.error("'distortion_coeffs' contradicts 'distortion_coefficients'; keep only one")
    counts = (4,) if _IS_EQUIDISTANT[lens] else (4, 5, 8)
    coefficients = np.zeros(4) if lens == "none" else view.numbers(distortion, *counts)
    return Camera(
        T_imu_cam,
        (int(size[0]), int(size[1])),
        intrinsics,
        coefficients if len(coefficients) != 5 else np.pad(coefficients, (0, 3)),
        _IS_EQUIDISTANT[lens],
    )


def _on_base(views: list[Section], imu: Section) -> list[np.ndarray]:
    """One camera's T_base_cam places the other too, through their mounts on the IMU."""
    placed = [view for view in views if "T_base_cam" in view]
    if len(placed) == len(views):
        return [_pose(view, "T_base_cam") for view in views]
    if placed:
        T_base_imu = _pose(placed[0], "T_base_cam") @ inverse(_mount_on_imu(placed[0], imu))
        return [T_base_imu @ _mount_on_imu(view, imu) for view in views]
    if "T_base_imu" in imu:
        return [_pose(imu, "T_base_imu") @ _mount_on_imu(view, imu) for view in views]
    if all("T_BS" in view for view in views):
        return [_pose(view.section("T_BS"), "data") for view in views]
    raise views[0].error(
        "the camera's pose on the body that the odometry follows is missing: add T_base_cam, or "
        "add T_base_imu to imu0"
    )


def _mount_on_imu(view: Section, imu: Section) -> np.ndarray:
    stated = []
    if "T_BS" in view:
        T_imu_body = inverse(_pose(imu.section("T_BS"), "data")) if "T_BS" in imu else np.eye(4)
        stated.append(T_imu_body @ _pose(view.section("T_BS"), "data"))
    if "T_imu_cam" in view:
        stated.append(_pose(view, "T_imu_cam"))
    if "T_cam_imu" in view:
        stated.append(inverse(_pose(view, "T_cam_imu")))
    if not stated:
        raise view.error("the camera's pose on the IMU is missing: T_BS, T_cam_imu or T_imu_cam")
    if not np.allclose(stated, stated[0], atol=1e-3):
        raise view.error("its T_BS, T_cam_imu or T_imu_cam contradict each other; keep only one")
    return stated[0]


def _pose(section: Section, key: str) -> np.ndarray:
    T = section.numbers(key, 16).reshape(4, 4)
    R = T[:3, :3]
    rigid = np.allclose(R @ R.T, np.eye(3), atol=1e-2) and np.allclose(T[3], [0, 0, 0, 1])
    if not rigid or np.linalg.det(R) < 0:
        raise section.error(f"'{key}' is not a rotation and translation, written row by row")
    if (reach_m := np.linalg.norm(T[:3, 3])) > _MAX_REACH_M:
        raise section.error(f"'{key}' reaches {reach_m:.0f} m; is its position in metres?")
    return pose(Rotation.from_matrix(R).as_matrix(), T[:3, 3])


def _imu_noise(imu: Section) -> ImuNoise:
    densities = {field.name: float(imu.numbers(field.name, 1)[0]) for field in fields(ImuNoise)}
    for name, density in densities.items():
        if density <= 0:
            raise imu.error(f"'{name}' is {density:g}, but must be positive")
    return ImuNoise(**densities)
