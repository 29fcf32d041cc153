"""Reads the data set that a REFERENCE or QUERIES argument names."""

from pathlib import Path

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.photos import Domains, Kind, Photos
from mr_slam_descriptors.learning.place.sources.folders import read_folder
from mr_slam_descriptors.learning.place.sources.geotags import GEOTAGS, read_geotags
from mr_slam_descriptors.learning.place.sources.keyframes import KEYFRAMES, read_keyframes


def trajectory_and_recording(argument: str) -> tuple[Path, Path] | None:
    """Split `ROBOT.tum=RECORDING` into its two paths. Return None for any other argument."""
    stem, separator, recording = argument.partition(".tum=")
    if not separator:
        return None
    return Path(f"{stem}.tum").expanduser(), Path(recording).expanduser()


def read_source(argument: str, calibration: str = "") -> tuple[Photos, Kind]:
    """Read one data set, and say its kind. `calibration` is for a recording that holds none."""
    if paths := trajectory_and_recording(argument):
        return read_keyframes(*paths, calibration), KEYFRAMES
    path = Path(argument).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such folder or file")
    if path.is_dir():
        return read_folder(path)
    if path.suffix.lower() == ".csv":
        return read_geotags(path), GEOTAGS
    raise InputError(f"{path}: expected a folder of images, a .csv file, or ROBOT.tum=RECORDING")


def read_domains(reference: str, queries: str, calibration: str = "") -> Domains:
    """Read the reference and the queries, which must be of the same kind."""
    reference_photos, kind = read_source(reference, calibration)
    query_photos, query_kind = read_source(queries, calibration)
    if kind != query_kind:
        raise InputError(
            f"{reference} is {kind.name}, but {queries} is {query_kind.name}; their positions "
            "cannot be compared, so give two of one kind"
        )
    return Domains(reference_photos, query_photos, kind)
