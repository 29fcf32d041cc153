"""Reads a rig from EuRoC's sensor.yaml files, or from Kalibr's or OpenVINS's files."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.camera import Camera
from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.geometry import inverse, pose
from mr_slam_descriptors.recordings.documents import Section
from mr_slam_descriptors.sensors import ImuNoise, Rig

CAMERAS = ("cam0", "cam1")
_IS_EQUIDISTANT = {"radial-tangential": False, "radtan": False, "equidistant": True}
_SIDES_PX = (64, 8192)
_MIN_BASELINE_M, _MAX_REACH_M = 0.005, 10.0


@dataclass(frozen=True)
class Calibration:
    path: Path
    rig: Rig
    sources: tuple[str, ...]  # per camera: where its calibration is written
    image_topics: tuple[str, ...]
    imu_topic: str

    def first_cameras(self, count: int) -> "Calibration":
        rig = replace(self.rig, cameras=self.rig.cameras[:count])
        return replace(self, rig=rig, image_topics=self.image_topics[:count])

    def check_size(self, camera: int, size: tuple[int, int], source: Path | str) -> None:
        if size != (expected := self.rig.cameras[camera].size):
            raise InputError(
                f"{source}: the image is {size[0]}x{size[1]}, but the calibration in "
                f"{self.sources[camera]} is for {expected[0]}x{expected[1]}"
            )


def asl_root(folder: Path) -> Path:
    return folder / "mav0" if (folder / "mav0").is_dir() else folder


def holds_sensor_files(folder: Path) -> bool:
    return any((asl_root(folder) / name / "sensor.yaml").exists() for name in (*CAMERAS, "imu0"))


def read_calibration(path: Path, mono: bool = False) -> Calibration:
    """From an ASL folder, a YAML file, or a folder whose YAML files together describe the rig."""
    names = CAMERAS[:1] if mono else CAMERAS
    sensors = _sensor_files(asl_root(path), names) if holds_sensor_files(path) else _chains(path)
    imu, views = sensors["imu0"], [sensors[name] for name in names if name in sensors]
    T_imu_body = inverse(_pose(imu.section("T_BS"), "data")) if "T_BS" in imu else np.eye(4)
    cameras = tuple(_camera(view, T_imu_body) for view in views)
    if len(cameras) == 2:
        baseline_m = np.linalg.norm((cameras[0].T_imu_cam - cameras[1].T_imu_cam)[:3, 3])
        if baseline_m < _MIN_BASELINE_M:
            raise views[1].error(
                "cam1 is at the same position as cam0; is one a copy of the other?"
            )
    shift_s = views[0].numbers("timeshift_cam_imu", 1)[0] if "timeshift_cam_imu" in views[0] else 0
    return Calibration(
        path,
        Rig(cameras, _imu_noise(imu), round(shift_s * 1e9)),
        tuple(view.source for view in views),
        tuple(str(v.entries.get("rostopic", f"/cam{i}/image_raw")) for i, v in enumerate(views)),
        str(imu.entries.get("rostopic", "/imu0")),
    )


def _sensor_files(root: Path, cameras: tuple[str, ...]) -> dict[str, Section]:
    names = ["cam0", "imu0", *(name for name in cameras[1:] if (root / name).is_dir())]
    return {name: Section.load(root / name / "sensor.yaml") for name in names}


def _chains(path: Path) -> dict[str, Section]:
    sensors: dict[str, Section] = {}
    for file in sorted(path.glob("*.y*ml")) if path.is_dir() else [path]:
        document = Section.load(file)
        found = {name: document.section(name) for name in (*CAMERAS, "imu0") if name in document}
        if "gyroscope_noise_density" in document:  # Kalibr's input has no imu0 around it
            found["imu0"] = document
        for name, section in found.items():
            sensors[name] = sensors.get(name, section).merged(section)
    for name in ("cam0", "imu0"):
        if name not in sensors:
            raise InputError(
                f"{path}: found no calibration of {name}; give an ASL folder, or a file or folder "
                "with Kalibr's camera chain and IMU file"
            )
    return sensors


def _camera(view: Section, T_imu_body: np.ndarray) -> Camera:
    if (model := view.entries.get("camera_model", "pinhole")) != "pinhole":
        raise view.error(f"camera_model is '{model}'; only pinhole is supported")
    if (lens := str(view["distortion_model"])) not in _IS_EQUIDISTANT:
        raise view.error(f"distortion_model is '{lens}'; use one of {', '.join(_IS_EQUIDISTANT)}")
    size, intrinsics = view.numbers("resolution", 2), view.numbers("intrinsics", 4)
    if size.min() < _SIDES_PX[0] or size.max() > _SIDES_PX[1]:
        raise view.error(f"each side of the resolution must be {_SIDES_PX[0]} to {_SIDES_PX[1]}")
    if intrinsics.min() <= 0 or (intrinsics[2:] >= size).any():
        raise view.error(
            f"intrinsics {intrinsics.tolist()} contradict the resolution {size[0]:g}x{size[1]:g}; "
            "expected positive [fx, fy, cx, cy], with the centre inside the image"
        )
    distortion = "distortion_coeffs" if "distortion_coeffs" in view else "distortion_coefficients"
    return Camera(
        _extrinsics(view, T_imu_body),
        (int(size[0]), int(size[1])),
        intrinsics,
        view.numbers(distortion, 4),
        _IS_EQUIDISTANT[lens],
    )


def _extrinsics(view: Section, T_imu_body: np.ndarray) -> np.ndarray:
    stated = []
    if "T_BS" in view:
        stated.append(T_imu_body @ _pose(view.section("T_BS"), "data"))
    if "T_imu_cam" in view:
        stated.append(_pose(view, "T_imu_cam"))
    if "T_cam_imu" in view:
        stated.append(inverse(_pose(view, "T_cam_imu")))
    if not stated:
        raise view.error("the camera's pose on the IMU is missing: T_BS, T_cam_imu or T_imu_cam")
    if not np.allclose(stated, stated[0], atol=1e-3):
        raise view.error("its T_BS, T_cam_imu or T_imu_cam contradict each other; keep only one")
    if (reach_m := np.linalg.norm(stated[0][:3, 3])) > _MAX_REACH_M:
        raise view.error(f"the camera is {reach_m:.0f} m from the IMU; is its position in metres?")
    return stated[0]


def _pose(section: Section, key: str) -> np.ndarray:
    T = section.numbers(key, 16).reshape(4, 4)
    R = T[:3, :3]
    rigid = np.allclose(R @ R.T, np.eye(3), atol=1e-2) and np.allclose(T[3], [0, 0, 0, 1])
    if not rigid or np.linalg.det(R) < 0:
        raise section.error(f"'{key}' is not a rotation and translation, written row by row")
    return pose(Rotation.from_matrix(R).as_matrix(), T[:3, 3])


def _imu_noise(imu: Section) -> ImuNoise:
    densities = {field.name: float(imu.numbers(field.name, 1)[0]) for field in fields(ImuNoise)}
    for name, density in densities.items():
        if density <= 0:
            raise imu.error(f"'{name}' is {density:g}, but must be positive")
    return ImuNoise(**densities)
