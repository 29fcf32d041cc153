"""Finds each sensor's entries in the files of EuRoC, Kalibr, OpenVINS, VINS-Fusion and ROS."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.recordings.documents import MAX_YAML_BYTES, Section
from mr_slam_descriptors.recordings.keys import (
    CAMERA_KEYS,
    NOISE_KEYS,
    ROS_CAMERA_KEYS,
    SENSOR_KEYS,
    check_sensor,
    check_top_level,
)
from mr_slam_descriptors.recordings.messages import is_rectified
from mr_slam_descriptors.recordings.ros_camera import camera_info_section, in_kalibr_keys
from mr_slam_descriptors.recordings.vins_fusion import MAIN_KEYS, read_vins_fusion

CAMERAS = ("cam0", "cam1")

_OPENCV_FILE = re.compile(rb"%YAML:1\.0|!!opencv-")
_VINS_FUSION_FILE = re.compile(rf"(^|[\r\n])({'|'.join(MAIN_KEYS)})\s*:".encode())
# A line that only a file about the rig would hold.
_RIG_ENTRY = re.compile(
    rb"(?im)^\s*((cam\d|imu\d?|camera_matrix)\s*:\s*($|[{#])"
    rb"|T_(base|cam|imu)_|time_?shift|readout_time|gyroscope_|accelerometer_)"
)


@dataclass(frozen=True)
class RigFiles:
    """The entries that a rig's calibration files hold for each sensor, not yet checked."""

    path: Path
    cameras: tuple[Section, ...]
    imu: Section | None
    image_topics: tuple[str, ...]  # per camera; empty text where none is stated
    rectified: tuple[bool, ...]  # per camera: whether its images are rectified already
    ros_cameras: dict[int, Section] = field(default_factory=dict)  # intrinsics in ROS's form

    @classmethod
    def read(cls, path: Path, mono: bool = False) -> "RigFiles":
        """Read an ASL folder, a YAML file, or a folder whose YAML files together describe a rig."""
        if not path.exists():
            raise InputError(f"{path}: no such calibration folder or file")
        names = CAMERAS[:1] if mono else CAMERAS
        ros_cameras: dict[int, Section] = {}
        if holds_sensor_files(path):
            sensors = _read_sensor_files(asl_root(path), names)
        else:
            sensors, ros_cameras = _read_yaml_files(tum_vi_calibration(path) or path, names)
        if "cam0" not in sensors:
            raise InputError(
                f"{path}: found no pose of cam0; give an ASL folder, Kalibr's camera chain and IMU "
                "file, or VINS-Fusion's main configuration file"
            )
        cameras = tuple(sensors[name] for name in names if name in sensors)
        if "cam1" not in sensors and len(ros_cameras) == 1:  # it is cam0, whatever its name
            ros_cameras = dict(enumerate(ros_cameras.values()))
        topics = tuple(map(_topic, cameras))
        rectified = tuple(map(is_rectified, topics))
        return cls(path, cameras, sensors.get("imu0"), topics, rectified, ros_cameras)

    @property
    def imu_topic(self) -> str:
        return _topic(self.imu) if self.imu else ""

    @property
    def lacking_intrinsics(self) -> list[int]:
        """The indices of the cameras whose intrinsics must come from `camera_info`."""
        return [
            camera
            for camera, section in enumerate(self.cameras)
            if "intrinsics" not in section and camera not in self.ros_cameras
        ]

    def with_image_topics(self, image_topics: Sequence[str]) -> "RigFiles":
        """Return a copy with these image topics, and with only as many cameras as topics."""
        return replace(
            self,
            cameras=self.cameras[: len(image_topics)],
            image_topics=tuple(image_topics),
            rectified=tuple(map(is_rectified, image_topics)),
        )

    def with_camera_info(self, camera: int, message: Any, source: str) -> "RigFiles":
        """Return a copy in which a camera's intrinsics are those of a CameraInfo message."""
        added = {camera: camera_info_section(message, source)}
        return replace(self, ros_cameras=self.ros_cameras | added)

    def camera_section(self, camera: int) -> Section:
        """Return all that is known about a camera, in Kalibr's keys."""
        section, ros_camera = self.cameras[camera], self.ros_cameras.get(camera)
        if ros_camera is None:
            return section
        intrinsics = in_kalibr_keys(ros_camera, self.rectified[camera])
        return replace(
            section.merged(intrinsics, CAMERA_KEYS),
            source=f"{section.source} and {intrinsics.source}",
        )


def asl_root(folder: Path) -> Path:
    """Return the folder that holds `cam0`, given an ASL sequence's folder or its `mav0`."""
    return folder / "mav0" if (folder / "mav0").is_dir() else folder


def holds_sensor_files(folder: Path) -> bool:
    """Return whether this is an ASL folder with a calibration of its own."""
    return any((asl_root(folder) / name / "sensor.yaml").exists() for name in (*CAMERAS, "imu0"))


def tum_vi_calibration(folder: Path) -> Path | None:
    """Return the folder in which a TUM-VI sequence keeps Kalibr's files, if there is one."""
    beside = (folder.parent if folder.name == "mav0" else folder) / "dso"
    return beside if (beside / "camchain.yaml").is_file() else None


def yaml_files(folder: Path) -> list[Path]:
    """List the YAML files in a folder, except hidden ones."""
    return sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in (".yaml", ".yml"))


def _topic(sensor: Section) -> str:
    return str(sensor.entries.get("rostopic") or "")


def _read_sensor_files(root: Path, cameras: tuple[str, ...]) -> dict[str, Section]:
    """Read the `sensor.yaml` of each sensor in an ASL folder."""
    names = ["cam0", *(name for name in (*cameras[1:], "imu0") if (root / name).is_dir())]
    sensors = {name: Section.load(root / name / "sensor.yaml") for name in names}
    for name, section in sensors.items():
        if nested := [inner for inner in SENSOR_KEYS if inner in section]:
            raise section.error(f"'{nested[0]}' is not read here; put its keys at the top level")
        check_sensor(section, SENSOR_KEYS[name])
    return sensors


def _read_yaml_files(
    path: Path, cameras: tuple[str, ...]
) -> tuple[dict[str, Section], dict[int, Section]]:
    """Read a file or a folder, and return its sensors and its ROS camera files.

    VINS-Fusion's configuration is read only if no file in Kalibr's form calibrates cam0.
    """
    files = yaml_files(path) if path.is_dir() else [path]
    configurations = [file for file in files if _holds(file, _VINS_FUSION_FILE)]
    others = [file for file in files if file not in configurations]
    if path.is_dir():  # leave out other programs' files in OpenCV's dialect of YAML
        others = [
            file for file in others if _holds(file, _RIG_ENTRY) or not _holds(file, _OPENCV_FILE)
        ]
    sensors, ros_cameras = _read_kalibr_files(others)
    is_calibrated = "cam0" in sensors and any(
        key in sensors["cam0"] for key in ("intrinsics", "T_cam_imu", "T_imu_cam", "T_BS")
    )
    if is_calibrated or not configurations:
        return sensors, ros_cameras
    if len(configurations) > 1:
        raise InputError(
            f"{path}: holds several configurations of VINS-Fusion; give one of "
            f"{', '.join(file.name for file in configurations)}"
        )
    sensors, ros_cameras = _read_kalibr_files([*configurations, *others])
    for name, section in read_vins_fusion(configurations[0], cameras).items():
        sensors[name] = section.merged(sensors.get(name, section), SENSOR_KEYS[name])
    return sensors, ros_cameras


def _read_kalibr_files(files: list[Path]) -> tuple[dict[str, Section], dict[int, Section]]:
    """Read files in Kalibr's form, and return their sensors and their ROS camera files."""
    sensors: dict[str, Section] = {}
    ros_cameras: dict[int, Section] = {}
    for file in files:
        document = Section.load(file)
        found = [(name, document.section(name)) for name in SENSOR_KEYS if name in document]
        if "camera_matrix" in document:
            check_sensor(document, ROS_CAMERA_KEYS)
            name = f"{file.stem} {document.entries.get('camera_name')}".lower()
            camera = 1 if re.search("right|cam1", name) else 0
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
    """Return whether this is Kalibr's IMU input file, which has no `imu0` around its keys."""
    has_rate_and_topic = "update_rate" in document and "rostopic" in document
    return has_rate_and_topic or any(key in document for key in NOISE_KEYS)


def _holds(file: Path, pattern: re.Pattern[bytes]) -> bool:
    """Return whether a pattern occurs in a file, of which no more is read than YAML may fill."""
    with as_input_error(file), file.open("rb") as stream:
        return bool(pattern.search(stream.read(MAX_YAML_BYTES)))
