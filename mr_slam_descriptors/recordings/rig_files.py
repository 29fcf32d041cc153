"""Finds what a rig's files say of each sensor: EuRoC's, Kalibr's, OpenVINS's and ROS's."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.recordings.documents import Section
from mr_slam_descriptors.recordings.keys import (
    CAMERA_KEYS,
    ROS_CAMERA_KEYS,
    SENSOR_KEYS,
    check_sensor,
    check_top_level,
)
from mr_slam_descriptors.recordings.messages import is_rectified
from mr_slam_descriptors.recordings.ros_camera import camera_info_section, in_kalibr_keys

CAMERAS = ("cam0", "cam1")

_OPENCV_FILE = re.compile(rb"%YAML:1\.0|!!opencv-")
_OUR_WORDS = re.compile(
    rb"(?im)^\s*((cam\d|imu\d?|camera_matrix)\s*:\s*($|[{#])|T_(base|cam|imu)_|time_?shift|gyroscope_)"
)


@dataclass(frozen=True)
class RigFiles:
    path: Path
    views: tuple[Section, ...]  # per camera
    imu: Section | None
    image_topics: tuple[str, ...]  # empty text where none is stated
    rectified: tuple[bool, ...]  # per camera: whether its images are rectified already
    ros_cameras: dict[int, Section] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, mono: bool = False) -> "RigFiles":
        """From an ASL folder, a YAML file, or a folder whose YAML files together describe a rig."""
        if not path.exists():
            raise InputError(f"{path}: no such calibration folder or file")
        names = CAMERAS[:1] if mono else CAMERAS
        sensors, ros_cameras = (
            (_sensor_files(asl_root(path), names), {})
            if holds_sensor_files(path)
            else _chains(tum_vi_calibration(path) or path)
        )
        if "cam0" not in sensors:
            raise InputError(
                f"{path}: found no pose of cam0; give an ASL folder, or a file or folder with "
                "Kalibr's camera chain and IMU file"
            )
        views = tuple(sensors[name] for name in names if name in sensors)
        if "cam1" not in sensors and len(ros_cameras) == 1:  # whatever its file is called
            ros_cameras = dict(enumerate(ros_cameras.values()))
        topics = tuple(map(_topic, views))
        rectified = tuple(map(is_rectified, topics))
        return cls(path, views, sensors.get("imu0"), topics, rectified, ros_cameras)

    @property
    def imu_topic(self) -> str:
        return _topic(self.imu) if self.imu else ""

    @property
    def lacking_intrinsics(self) -> list[int]:
        """The cameras that need their `camera_info`."""
        views = enumerate(self.views)
        return [i for i, view in views if "intrinsics" not in view and i not in self.ros_cameras]

    def on_topics(self, image_topics: list[str]) -> "RigFiles":
        """Only as many cameras as there are topics."""
        return replace(
            self,
            views=self.views[: len(image_topics)],
            image_topics=tuple(image_topics),
            rectified=tuple(map(is_rectified, image_topics)),
        )

    def with_camera_info(self, camera: int, message: Any, source: str) -> "RigFiles":
        told = {camera: camera_info_section(message, source)}
        return replace(self, ros_cameras=self.ros_cameras | told)

    def view(self, camera: int) -> Section:
        """All that is known of a camera, in Kalibr's keys."""
        view, ros_camera = self.views[camera], self.ros_cameras.get(camera)
        if ros_camera is None:
            return view
        lens = in_kalibr_keys(ros_camera, self.rectified[camera])
        return replace(view.merged(lens, CAMERA_KEYS), source=f"{view.source} and {lens.source}")


def asl_root(folder: Path) -> Path:
    return folder / "mav0" if (folder / "mav0").is_dir() else folder


def holds_sensor_files(folder: Path) -> bool:
    return any((asl_root(folder) / name / "sensor.yaml").exists() for name in (*CAMERAS, "imu0"))


def tum_vi_calibration(folder: Path) -> Path | None:
    """The folder beside `mav0` in which a TUM-VI sequence keeps Kalibr's files, if there is one."""
    beside = (folder.parent if folder.name == "mav0" else folder) / "dso"
    return beside if (beside / "camchain.yaml").is_file() else None


def _topic(sensor: Section) -> str:
    return str(sensor.entries.get("rostopic") or "")


def _sensor_files(root: Path, cameras: tuple[str, ...]) -> dict[str, Section]:
    names = ["cam0", *(name for name in (*cameras[1:], "imu0") if (root / name).is_dir())]
    sensors = {name: Section.load(root / name / "sensor.yaml") for name in names}
    for name, section in sensors.items():
        if nested := [inner for inner in SENSOR_KEYS if inner in section]:
            raise section.error(f"'{nested[0]}' is not read here; put its keys at the top level")
        check_sensor(section, SENSOR_KEYS[name])
    return sensors


def _chains(path: Path) -> tuple[dict[str, Section], dict[int, Section]]:
    sensors: dict[str, Section] = {}
    ros_cameras: dict[int, Section] = {}
    for file in _yaml_files(path) if path.is_dir() else [path]:
        document = Section.load(file)
        found = [(name, document.section(name)) for name in SENSOR_KEYS if name in document]
        if "camera_matrix" in document:
            check_sensor(document, ROS_CAMERA_KEYS)
            name = f"{file.stem} {document.entries.get('camera_name')}".lower()
            camera = int(bool(re.search("right|cam1", name)))
            earlier = ros_cameras.get(camera, document)
            ros_cameras[camera] = earlier.merged(document, ROS_CAMERA_KEYS)
        elif not _is_imu_file(document):
            check_top_level(document)
        if _is_imu_file(document):
            found.append(("imu0", document))
        for name, section in found:
            check_sensor(section, SENSOR_KEYS[name])
            sensors[name] = sensors.get(name, section).merged(section, SENSOR_KEYS[name])
    return sensors, ros_cameras


def _is_imu_file(document: Section) -> bool:
    """Whether it is Kalibr's input, which has no imu0 around its keys."""
    return "gyroscope_noise_density" in document


def _yaml_files(folder: Path) -> list[Path]:
    """Those of other programs in OpenCV's format, which is not quite YAML, are left out."""
    kept = []
    for file in sorted(folder.glob("[!.]*")):
        if file.suffix.lower() in (".yaml", ".yml"):
            with as_input_error(file):
                text = file.read_bytes()
            if _OUR_WORDS.search(text) or not _OPENCV_FILE.search(text):
                kept.append(file)
    return kept
