"""Cuts patches, as a robot would, around the corners that odometry tracks through a recording."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mr_slam_descriptors.learning.descriptor.sources.patch_set import PatchSet
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.recordings.recording import Recording, open_recording
from mr_slam_descriptors.robot.descriptors.patches import cut_patches, patch_sides_m
from mr_slam_descriptors.robot.intake import Intake
from mr_slam_descriptors.robot.odometry.odometry import Odometry
from mr_slam_descriptors.robot.odometry.window import Window
from mr_slam_descriptors.robot.uplink.triangulated_tracks import triangulate_tracks
from mr_slam_descriptors.settings import Settings

_APART_M = 0.3  # nearer views differ too little to teach anything


def read_tracks(path: Path, calibration: str) -> PatchSet:
    """Run odometry over a recording, and label each patch with its track."""
    settings = Settings(calibration=calibration)
    recording = open_recording(path, settings)
    camera = recording.calibration.rig.cameras[0]
    sides_m: dict[int, float] = {}  # a track keeps the size of its first patch
    patches, tracks = [], []
    for window, index in _spaced_clones(recording, settings, logging.getLogger(str(path))):
        found = triangulate_tracks(window, index)
        found = found.subset(np.isfinite(found.ranges_m))
        offered = zip(found.ids.tolist(), patch_sides_m(found.ranges_m).tolist(), strict=True)
        sides = np.array([sides_m.setdefault(track, side_m) for track, side_m in offered])
        up_cam = window.T_odom_cam[index, 0, 2, :3]
        cut = cut_patches(window.clones[index].pyramid, camera, up_cam, found.p_cam, sides)
        patches.append(cut.round().astype(np.uint8))
        tracks.append(found.ids)
    if not patches:
        return PatchSet.joined([])
    return PatchSet.labelled(np.concatenate(patches), np.concatenate(tracks))


def _spaced_clones(
    recording: Recording, settings: Settings, log: logging.Logger
) -> Iterator[tuple[Window, int]]:
    """Yield the filter's window and the index of its middle clone, whenever that has moved on."""
    odometry = Odometry(recording.calibration.rig, settings.max_tracks, log)
    intake = Intake(odometry, recording.calibration.rig, Faults(log))
    frames = (frame for measurement in recording.read() for frame in intake.add(measurement))
    last = np.full(3, np.inf)
    for frame in frames:
        if odometry.process(frame) and odometry.trusted and (window := odometry.window):
            middle = len(window.clones) // 2
            position = window.T_odom_imu[middle, :3, 3]
            if np.linalg.norm(position - last) > _APART_M:
                last = position.copy()
                yield window, middle
