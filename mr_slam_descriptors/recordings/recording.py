"""Opens a recording of any kind."""

import shlex
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Protocol

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.recordings.asl import AslFolder
from mr_slam_descriptors.recordings.calibration import Calibration
from mr_slam_descriptors.recordings.clock import interleave, split_at_clock_steps
from mr_slam_descriptors.recordings.rig_files import (
    RigFiles,
    asl_root,
    holds_sensor_files,
    tum_vi_calibration,
)
from mr_slam_descriptors.recordings.stamped import MAX_POSE_PERIOD_S, read_tum
from mr_slam_descriptors.sensors.measurements import Frame, Measurement, PoseSample
from mr_slam_descriptors.settings import RobotSettings, Settings
from mr_slam_descriptors.share import EUROC_CALIBRATION

# The images are taken to come at least this often, when they are compared with a TUM file in time.
_MAX_FRAME_PERIOD_NS = 1_000_000_000


class _Source(Protocol):
    """What an ASL folder and a bag have in common."""

    calibration: Calibration
    frame_count: int

    def read(self, faults: Faults) -> Iterator[Measurement]: ...


class Recording:
    """One robot's recorded measurements, with their calibration."""

    def __init__(
        self, source: _Source, poses: list[list[PoseSample]], uses_given_calibration: bool
    ) -> None:
        """`poses` come from a TUM file, in segments between the steps of its clock."""
        self.calibration = source.calibration  # of the cameras that are read
        self.frame_count = source.frame_count
        self.uses_given_calibration = uses_given_calibration  # and not its own sensor.yaml
        self._source, self._poses = source, poses

    def read(self, faults: Faults | None = None) -> Iterator[Measurement]:
        """Yield every measurement in the order recorded. Images are decoded on demand."""
        measurements = self._source.read(faults or Faults())
        return interleave(measurements, self._poses, attrgetter("stamp_ns"))


def is_bag(path: Path) -> bool:
    if path.is_file():
        return path.suffix in (".bag", ".db3", ".mcap")
    return (path / "metadata.yaml").is_file()


def is_recording(path: Path) -> bool:
    return is_bag(path) or (asl_root(path) / "cam0").is_dir()


def open_recording(path: Path | str, settings: Settings | None = None) -> Recording:
    """Open an ASL folder or a bag, and check it against its calibration."""
    path, settings = Path(path), (settings or Settings()).for_one_robot()
    if not path.exists():
        raise InputError(f"{path}: no such folder or file")
    if not is_recording(path):
        raise InputError(f"{path}: {_why_no_recording(path)}")
    files = _rig_files(path, settings)
    with_imu = not settings.odometry
    # For a bag, the odometry is a topic unless a file of that name exists.
    tum_file = Path(settings.odometry).expanduser()
    poses = []
    if not with_imu and (tum_file.is_file() or not is_bag(path)):
        rows = read_tum(tum_file, MAX_POSE_PERIOD_S)
        poses = [
            [PoseSample(stamp_ns, row[:3], row[3:]) for stamp_ns, row in segment]
            for segment in split_at_clock_steps(rows, tum_file, Faults())
        ]
    source: _Source
    if is_bag(path):
        from mr_slam_descriptors.recordings.bag import Bag  # slow to import

        source = Bag(path, files, with_imu, "" if poses else settings.odometry)
    else:
        source = AslFolder(path, files, with_imu)
    first_frame = _read_first_frame(source, path)
    if poses:
        _check_poses_overlap(poses, first_frame.stamp_ns, source.frame_count, tum_file)
    return Recording(source, poses, _uses_given_calibration(path, settings))


def _read_first_frame(source: _Source, path: Path) -> Frame:
    """Read one frame, so that images which contradict the calibration are refused at once."""
    faults = Faults()
    for measurement in source.read(faults):
        if isinstance(measurement, Frame):
            return measurement
    reason = faults.warnings.get(Fault.DAMAGED_MESSAGES, "there is none")
    raise InputError(f"{path}: no image of the first camera can be read; {reason}")


def _check_poses_overlap(
    poses: list[list[PoseSample]], first_frame_ns: int, frame_count: int, tum_file: Path
) -> None:
    """Refuse a TUM file whose poses all lie before or after the images."""
    latest_ns = first_frame_ns + frame_count * _MAX_FRAME_PERIOD_NS
    for segment in poses:
        if segment[-1].stamp_ns >= first_frame_ns and segment[0].stamp_ns <= latest_ns:
            return
    raise InputError(
        f"{tum_file}: its stamps do not overlap the images', which start at "
        f"{first_frame_ns * 1e-9:.0f} s; both must be on one clock, and the file's in seconds"
    )


def _why_no_recording(path: Path) -> str:
    """Explain why a path is not a recording, and what to give instead.

    EuRoC downloads as machine_hall.zip, which holds machine_hall/MH_01_easy/MH_01_easy.zip.
    """
    if path.suffix.lower() in (".zip", ".tar") and path.is_file():
        return (
            "unpack this archive, and give the folder that holds mav0. EuRoC's download holds "
            "another zip for each sequence: unpack that too, in the sequence's folder"
        )
    inside = sorted(path.glob("[!.]*")) if path.is_dir() else []
    zips = list(filter(_is_packed_sequence, [*inside, *sorted(path.glob("*/*.zip"))]))
    if zips:
        command = shlex.join(["unzip", str(zips[0]), "-d", str(zips[0].parent)])
        return f"holds zip files; unpack a sequence, as with `{command}`, and give its folder"
    recordings = list(filter(is_recording, inside))
    if recordings and not any(each.suffix in (".db3", ".mcap") for each in recordings):
        return f"is not a recording, but holds some; give each one, such as {recordings[0]}"
    return (
        "expected an ASL folder (with mav0/cam0), a ROS 2 bag (a folder with metadata.yaml, or a "
        ".mcap or .db3 file), or a ROS 1 .bag file. `ros2 bag reindex` restores a lost "
        "metadata.yaml"
    )


def _is_packed_sequence(path: Path) -> bool:
    """Return whether this is a sequence's zip, in a folder of its name, and not yet unpacked."""
    is_sequence = path.suffix == ".zip" and path.stem == path.absolute().parent.name
    return is_sequence and not is_recording(path.parent)


def _uses_given_calibration(path: Path, settings: RobotSettings) -> bool:
    """Return whether the `calibration` setting applies to this recording.

    A folder's own calibration gives way only to one that is given by the robot's name.
    """
    if not settings.calibration:
        return False
    is_its_own = asl_root(settings.calibration_path).resolve() == asl_root(path).resolve()
    return settings.override_calibration or is_its_own or not holds_sensor_files(path)


def _rig_files(path: Path, settings: RobotSettings) -> RigFiles:
    """Read the calibration files that apply: the given ones, or else the recording's own."""
    if _uses_given_calibration(path, settings):
        return RigFiles.read(settings.calibration_path, settings.mono)
    if not holds_sensor_files(path) and not tum_vi_calibration(path):
        raise InputError(
            f"{path}: holds no calibration{'' if is_bag(path) else ' (cam0/sensor.yaml)'}; give "
            f"one with --calibration. EuRoC's is {EUROC_CALIBRATION}"
        )
    return RigFiles.read(path, settings.mono)
