"""Opens a recording of any kind."""

from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Protocol

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.faults import Fault, Faults
from mr_slam_descriptors.recordings.asl import AslFolder
from mr_slam_descriptors.recordings.calibration import Calibration
from mr_slam_descriptors.recordings.rig_files import RigFiles, asl_root, holds_sensor_files
from mr_slam_descriptors.recordings.stamped import read_tum
from mr_slam_descriptors.sensors import Frame, Measurement, PoseSample, in_order
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.share import EUROC_CALIBRATION


class _Source(Protocol):
    calibration: Calibration
    frame_count: int

    def read(self, faults: Faults) -> Iterator[Measurement]: ...


class Recording:
    def __init__(
        self, source: _Source, poses: list[PoseSample], uses_given_calibration: bool
    ) -> None:
        self.calibration = source.calibration  # of the cameras that are read
        self.frame_count = source.frame_count
        self.uses_given_calibration = uses_given_calibration  # rather than its own sensor.yaml
        self._source, self._poses = source, poses

    def read(self, faults: Faults | None = None) -> Iterator[Measurement]:
        """Every measurement, in the order recorded, decoded as it is asked for."""
        measurements = self._source.read(faults or Faults())
        return in_order(self._poses, measurements) if self._poses else measurements


def is_bag(path: Path) -> bool:
    if path.is_file():
        return path.suffix in (".bag", ".db3", ".mcap")
    return (path / "metadata.yaml").is_file()


def is_recording(path: Path) -> bool:
    return is_bag(path) or (asl_root(path) / "cam0").is_dir()


def open_recording(path: Path | str, settings: Settings | None = None) -> Recording:
    path, settings = Path(path), settings or Settings()
    if not path.exists():
        raise InputError(f"{path}: no such folder or file")
    if not is_recording(path):
        raise InputError(
            f"{path}: expected an ASL folder (with mav0/cam0), a ROS 2 bag (a folder with "
            "metadata.yaml, or a .mcap or .db3 file), or a ROS 1 .bag file. "
            "`ros2 bag reindex` restores a lost metadata.yaml"
        )
    files, with_imu = _rig_files(path, settings), not settings.odometry
    tum_file, poses = Path(settings.odometry).expanduser(), []
    if not with_imu and (tum_file.is_file() or not is_bag(path)):
        poses = [PoseSample(stamp_ns, row[:3], row[3:]) for stamp_ns, row in read_tum(tum_file)]
        poses.sort(key=attrgetter("stamp_ns"))
    source: _Source
    if is_bag(path):
        from mr_slam_descriptors.recordings.bag import Bag  # slow to import

        source = Bag(path, files, with_imu, "" if poses else settings.odometry)
    else:
        source = AslFolder(path, files, with_imu)
    # Reading one frame shows up images that contradict the calibration, before any work starts.
    faults = Faults()
    if not (first := next((each for each in source.read(faults) if isinstance(each, Frame)), None)):
        reason = faults.complaints.get(Fault.DAMAGED_MESSAGES, "there is none")
        raise InputError(f"{path}: no image of the first camera can be read; {reason}")
    latest_ns = first.stamp_ns + source.frame_count * 10**9  # at a frame a second
    if poses and (poses[-1].stamp_ns < first.stamp_ns or poses[0].stamp_ns > latest_ns):
        raise InputError(
            f"{tum_file}: its stamps do not overlap the images', which start at "
            f"{first.stamp_ns * 1e-9:.0f} s; both must be on one clock"
        )
    return Recording(source, poses, _uses_given_calibration(path, settings))


def _uses_given_calibration(path: Path, settings: Settings) -> bool:
    """A folder's own calibration gives way only to one that is given by the robot's name."""
    if not settings.calibration:
        return False
    given, named = settings.calibration_choice
    is_its_own = asl_root(given).resolve() == asl_root(path).resolve()
    return bool(named) or is_its_own or not holds_sensor_files(path)


def _rig_files(path: Path, settings: Settings) -> RigFiles:
    if _uses_given_calibration(path, settings):
        return RigFiles.read(settings.calibration_choice[0], settings.mono)
    if not holds_sensor_files(path):
        raise InputError(
            f"{path}: holds no calibration{'' if is_bag(path) else ' (cam0/sensor.yaml)'}; give "
            f"one with --calibration. EuRoC's is {EUROC_CALIBRATION}"
        )
    return RigFiles.read(path, settings.mono)
