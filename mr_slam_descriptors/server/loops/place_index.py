"""Finds earlier keyframes whose whole image looks alike, by the codes of a place model."""

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel
from mr_slam_descriptors.numerics.vectors import count_bits
from mr_slam_descriptors.protocol.records import PLACE_SPACE_BYTES
from mr_slam_descriptors.server.map.atlas import Atlas

# A code finds the neighbourhood rather than the frame, and the nearest are often the session's own
# latest keyframes, so many are returned.
_NEIGHBOURS = 40


def add_place_code(atlas: Atlas, keyframe: int, code: bytes) -> None:
    row = atlas.place_codes.append()
    row["keyframe"], row["code"] = keyframe, np.frombuffer(code, np.uint64)


def alike_keyframes(atlas: Atlas, code: bytes) -> np.ndarray:
    """Return the keyframes with the nearest codes of the same model, nearest first."""
    query, codes = np.frombuffer(code, np.uint64).copy(), atlas.place_codes["code"]
    # The first bytes of a code identify its model.
    model_mask = np.uint64(2 ** (8 * PLACE_SPACE_BYTES) - 1)
    same_model = np.flatnonzero((codes[:, 0] ^ query[0]) & model_mask == 0)
    nearest = np.argsort(_distances(codes, query)[same_model], kind="stable")[:_NEIGHBOURS]
    return atlas.place_codes["keyframe"][same_model[nearest]]


@kernel("i2[::1](u8[:, :], u8[::1])")
def _distances(codes: np.ndarray, query: np.ndarray) -> np.ndarray:
    bits = np.zeros(len(codes), np.int16)
    for i in range(len(codes)):
        for word in range(len(query)):
            bits[i] += count_bits(codes[i, word] ^ query[word])
    return bits
