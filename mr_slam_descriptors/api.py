"""The Python API, which docs/api.md describes. The rest of the package may change freely."""

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.calibration import read_calibration
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample, PoseSample
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store
from mr_slam_descriptors.settings import Settings

__all__ = [
    "Frame",
    "ImuSample",
    "InputError",
    "PoseSample",
    "Robot",
    "Server",
    "Settings",
    "Store",
    "open_recording",
    "read_calibration",
    "read_maps",
    "write_results",
]
