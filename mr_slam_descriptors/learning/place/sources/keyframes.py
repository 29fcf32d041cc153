"""Reads a robot's keyframe images, with positions from its trajectory in the merged map."""

from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.photos import Kind, Photos, check_count
from mr_slam_descriptors.recordings.stamped import read_trajectory
from mr_slam_descriptors.runtime.process import load
from mr_slam_descriptors.sensors.measurements import Frame
from mr_slam_descriptors.settings import Settings

KEYFRAMES = Kind("a trajectory with its recording", radius=1.5)

# A camera that turns on the spot sees another place: a turn of 30 degrees counts as a metre.
_METRES_PER_TURN_RAD = 2.0
# This is less than the time between frames, and more than rounding or a calibration's offset.
_STAMP_TOLERANCE_S = 0.005


def read_keyframes(trajectory: Path, recording_path: Path, calibration: str) -> Photos:
    """Read the images of a recording that have a pose in the trajectory.

    An image's position has six coordinates: where the camera was, and its scaled optical axis.
    """
    path = read_trajectory(trajectory)
    check_count(len(path.poses), trajectory)
    stamps_s, T_map_imu = path.stamps_ns / 1e9, path.poses
    # The bag and camera code compiles kernels, which the other sources should not wait for.
    recordings = load("recordings.recording")
    recording = recordings.open_recording(
        recording_path, Settings(mono=True, calibration=calibration)
    )
    images: dict[int, np.ndarray] = {}
    for frame in recording.read():
        if isinstance(frame, Frame):
            gaps_s = np.abs(stamps_s - frame.stamp_ns / 1e9)
            if gaps_s.min() <= _STAMP_TOLERANCE_S:
                images[int(gaps_s.argmin())] = frame.images[0]
    if not images:
        raise InputError(
            f"{trajectory}: shares no stamp with the images of {recording_path}; give the "
            "recording that this robot was run on"
        )
    T_map_cam = T_map_imu[list(images)] @ recording.calibration.rig.cameras[0].T_imu_cam
    positions = np.hstack([T_map_cam[:, :3, 3], _METRES_PER_TURN_RAD * T_map_cam[:, :3, 2]])
    names = [f"{stamp_s:.3f}" for stamp_s in stamps_s[list(images)]]
    return Photos.of((np.dstack([grey] * 3) for grey in images.values()), names, names, positions)
