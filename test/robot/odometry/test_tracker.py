from dataclasses import replace

import cv2
import numpy as np

from mr_slam_descriptors.robot.odometry.tracker import Tracker
from mr_slam_descriptors.sensors.measurements import Frame
from mr_slam_descriptors.simulation.sensing import simulated_rig
from mr_slam_descriptors.simulation.world import World

CAMERA = replace(simulated_rig(1).cameras[0], distortion=np.zeros(4))
PAINTING = World.generate(0).paintings


def look(tracker, image):
    frame = Frame(0, (image,))
    tracker.track(frame, np.eye(3))
    view = tracker.observe(frame)
    return view.ids, CAMERA.pixels(view.bearings[:, 0])


def test_tracks_do_not_drift_as_the_image_moves_turns_grows_and_dims():
    tracker = Tracker((CAMERA,), 150)
    first_ids, first_pixels = look(tracker, PAINTING[:320, :480])
    for step in range(1, 31):
        warp = cv2.getRotationMatrix2D((240, 160), 0.5 * step, 1 + 0.007 * step)
        warp[:, 2] -= 2 * step
        image = cv2.warpAffine(PAINTING, warp, CAMERA.size, flags=cv2.INTER_CUBIC)
        ids, pixels = look(tracker, (image * (1 - 0.02 * step)).astype(np.uint8))
    _, then, now = np.intersect1d(first_ids, ids, return_indices=True)
    errors_px = np.linalg.norm(
        first_pixels[then] @ warp[:, :2].T + warp[:, 2] - pixels[now], axis=1
    )
    assert len(now) > 60
    assert np.median(errors_px) < 0.1
    assert errors_px.max() < 1.0


def test_tracks_end_when_the_scene_is_replaced_and_none_start_on_a_blank():
    tracker = Tracker((CAMERA,), 150)
    first_ids, _ = look(tracker, PAINTING[:320, :480])
    assert len(first_ids) == 150
    assert np.isin(look(tracker, PAINTING[900:1220, :480])[0], first_ids).sum() <= 3
    noise = np.random.default_rng(0).normal(100, 2, (320, 480)).astype(np.uint8)
    assert len(look(tracker, noise)[0]) == 0
