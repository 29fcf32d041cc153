"""Messages that are wrong but have a good checksum, sent into a map where they can close loops."""

import resource
from dataclasses import replace

import numpy as np
import pytest

from mr_slam_descriptors.protocol.codec import encode
from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.server.server import Server

from scenes import flight_keyframes, landmarks, resealed, send, uplink

HALL = landmarks(0)
ADA = flight_keyframes(HALL, 1, count=10)[0]
BOB = [replace(k, place_code=bytes(64)) for k in flight_keyframes(HALL, 2, 0.2, count=10)[0]]


def mutated(data, rng):
    message = bytearray(data)
    for _ in range(rng.geometric(0.5)):
        at = rng.integers(min(len(message), 130) if rng.random() < 0.5 else len(message))
        size, kind = int(rng.choice([1, 1, 2, 4, 8, 200])), rng.random()
        if kind < 0.6:
            message[at] ^= 1 << rng.integers(8)
        elif kind < 0.8:
            message[at : at + size] = rng.bytes(size)
        elif kind < 0.9:
            message[at : at + size] = bytes([rng.choice([0, 0x7F, 0xFF])]) * size
        else:
            message[at : at + size] = rng.bytes(int(rng.choice([1, size, 60_000])))
    return resealed(message)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("count", "seed"),
    [(1000, 0), *(pytest.param(50_000, seed, marks=pytest.mark.acceptance) for seed in (1, 2))],
)
def test_mutated_messages_cause_no_crash_or_large_allocation(count, seed, tmp_path):
    """The maps are small, so that their own adjustment takes little memory."""
    rng, taken = np.random.default_rng(seed), 0
    peak_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for turn in range(count // 20):
        send(server := Server(), "ada", ADA)
        for n in range(20):
            session, sequence = divmod(n, len(BOB))
            clean = encode(uplink(BOB[sequence], "bob", session, sequence))
            taken += bool(server.receive("bob", mutated(clean, rng), n * 10**10))
            server.receive("bob", clean, n * 10**10 + 7 * 10**9)
        server.optimise()
        if turn % 20 == 0:
            server.adjust()
            write_results(tmp_path, server)
            assert np.isfinite(np.loadtxt(tmp_path / "bob.tum")).all()
    assert 0.1 * count < taken < 0.9 * count
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak_kb < 200_000
