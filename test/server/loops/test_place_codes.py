from dataclasses import replace

import numpy as np
import pytest

from mr_slam_descriptors.server.server import Server

from scenes import flight_keyframes, landmarks, map_ids, send

HALL, RNG = landmarks(0), np.random.default_rng(0)
NIGHT = replace(HALL, looks=HALL.looks + 2.3 * RNG.standard_normal(HALL.looks.shape, np.float32))
PLANES = RNG.normal(size=(3, 480))


def coded(world, seed, space):
    """Every fourth keyframe gets a code that follows the way in which it faces."""
    keyframes, truth = flight_keyframes(world, seed, count=40)
    codes = np.packbits(truth[:, :3, 0] @ PLANES > 0, axis=1)
    return [
        replace(keyframe, place_code=(space + code.tobytes()) * bool(space and n % 4 == 0))
        for n, (keyframe, code) in enumerate(zip(keyframes, codes, strict=True))
    ]


@pytest.mark.parametrize(
    ("world", "space", "merged"),
    [
        (NIGHT, b"", False),
        (NIGHT, b"ours", True),
        (NIGHT, b"else", False),
        (landmarks(1), b"ours", False),
    ],
    ids=["no codes", "codes", "another model's", "another hall that looks alike"],
)
def test_place_codes_join_night_to_day_where_the_geometry_agrees(world, space, merged):
    send(server := Server(), "day", coded(HALL, 1, b"ours"))
    send(server, "night", coded(world, 2, space))
    server.optimise()
    assert (map_ids(server) == [0, 0]) == merged
