"""Cameras with wide-angle lenses, and a comparison of rigs."""

from dataclasses import replace

import numpy as np

from mr_slam_descriptors.sensors.projection import Projection
from mr_slam_descriptors.simulation.sensing import simulated_rig

# Each has a projection, a focal length and a distortion, and sees about 180 degrees across.
WIDE_LENSES = {
    "omni": (Projection("omni", xi=1.7), 420, [-0.05, 0.2, 0.001, -0.002]),
    "ds": (Projection("ds", xi=-0.2, alpha=0.6), 125, [0.0] * 4),
    "eucm": (Projection("eucm", alpha=0.63, beta=1.05), 155, [0.0] * 4),
}


def wide_camera(model):
    projection, focal_px, distortion = WIDE_LENSES[model]
    return replace(
        simulated_rig(1).cameras[0],
        projection=projection,
        intrinsics=np.array([focal_px, focal_px + 1, 242.0, 158.0]),
        distortion=np.array(distortion),
    )


def assert_same_rig(a, b):
    for one, other in [(a, b), *zip(a.cameras, b.cameras, strict=True)]:
        for name, value in vars(one).items():
            if isinstance(value, np.ndarray):
                np.testing.assert_allclose(value, getattr(other, name), atol=1e-9, err_msg=name)
            elif name != "cameras":
                assert value == getattr(other, name), name
