"""Keeps a map in its frame when an optimiser has changed its shape.

No single keyframe holds the frame, because its own small errors would swing the whole map. The map
stays in place as a whole, and the parts that have been steady for longest count most.
"""

import numpy as np

from mr_slam_descriptors.numerics.geometry import fit_level_alignment, transform
from mr_slam_descriptors.numerics.robust import cauchy_weight
from mr_slam_descriptors.server.map.atlas import Atlas

# A keyframe that moves this far counts half in the alignment. A lower value holds the steady parts
# more firmly, but rests the frame on fewer keyframes.
_STEADY_M = 0.05
_REWEIGHTINGS = 3  # each round leaves the keyframes that moved less pull on the alignment


def hold_frame(atlas: Atlas, keyframes: np.ndarray, T_new_imu: np.ndarray) -> np.ndarray:
    """Give a whole map's keyframes new poses, aligned with their old ones.

    Return that alignment, `T_map_new`, which has only yaw and translation.
    """
    T_map_imu = atlas.keyframes["T_map_imu"][keyframes]
    steadiness = atlas.keyframes["steadiness"][keyframes] + 1
    steady = np.ones(len(keyframes))
    for _ in range(_REWEIGHTINGS):
        T_map_new = fit_level_alignment(T_map_imu, T_new_imu, steadiness * steady)
        moves = transform(T_map_new, T_new_imu[:, :3, 3]) - T_map_imu[:, :3, 3]
        steady = cauchy_weight(np.square(moves).sum(axis=1) / _STEADY_M**2)
    atlas.keyframes["T_map_imu"][keyframes] = T_map_new @ T_new_imu
    atlas.keyframes["steadiness"][keyframes] += steady
    return T_map_new
