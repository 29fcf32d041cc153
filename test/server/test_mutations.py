"""Messages that are wrong but have a good checksum, sent into a map where they can close loops."""

import tracemalloc
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from mr_slam_descriptors.numerics.geometry import from_vector
from mr_slam_descriptors.protocol.codec import decode, encode
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store

from scenes import flight_keyframes, landmarks, resealed, send, uplink

LIMIT_MB = 50  # the maps are small, so that their own adjustment takes little memory
HALL = landmarks(0)
ADA = flight_keyframes(HALL, 1, count=10)[0]
BOB = [replace(k, place_code=bytes(64)) for k in flight_keyframes(HALL, 2, 0.2, count=10)[0]]


def with_changed_bytes(clean, rng):
    message = bytearray(encode(clean))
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


def with_extreme_field(clean, rng):
    """Return a message in which one field may be anything that the wire format can hold."""
    keyframe, tracks, imu = clean.keyframe, clean.keyframe.tracks, clean.keyframe.imu or BOB[1].imu

    def up_to(limit, shape=None):
        return limit * rng.choice([0, 1e-6, 1e-3, 1]) * rng.uniform(-1, 1, shape)

    def crowd():
        count = int(rng.choice([0, 1, 500]))  # alike, and perhaps all in one place
        descriptors = tracks.descriptors[:1].repeat(count + tracks.redescribed.sum(), axis=0)
        return replace(tracks, new=up_to(2**13, (count, 4)).astype(int), descriptors=descriptors)

    def moved(T):
        return T @ from_vector(np.append(up_to(3, 3), up_to(5e5, 3)))

    changes = [
        {
            "stamp_ns": int(
                rng.choice([0, BOB[0].stamp_ns, keyframe.stamp_ns - 399_999_999, 2**63 - 1])
            )
        },
        {"T_odom_imu": moved(keyframe.T_odom_imu)},
        {"T_imu_cam": moved(keyframe.T_imu_cam)},
        {"stereo": True, "external": True},
        {"imu": replace(imu, noise=np.exp(rng.choice([-25, 0, 25], 4)))},
        {"imu": replace(imu, bias=up_to(2000, 6))},
        {"imu": replace(imu, velocity_m_s=up_to(1e4, 3), position_m=up_to(1e4, 3))},
        {"tracks": replace(tracks, residuals=up_to(2**15, tracks.residuals.shape).astype(int))},
        {"tracks": crowd()},
    ]
    if rng.random() < 0.25:
        keyframe = replace(keyframe, **changes[rng.integers(len(changes))])
    statistics = replace(clean.statistics, duration_s=rng.choice([0, 2.5, 2.5, 1e12]))
    return encode(replace(clean, keyframe=keyframe, statistics=statistics))


@contextmanager
def allocating_at_most(limit_mb):
    """Trace what Python, NumPy and the kernels allocate, even pages that are never touched."""
    tracemalloc.start()
    try:
        yield
        peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
    assert peak_mb < limit_mb


def assert_finite(server):
    for each in read_maps(server):
        assert np.isfinite(each.poses).all()
        assert np.isfinite(each.landmarks).all()


def map_mutated_messages(mutated, seed, folder=None):
    """Map two sessions of mutated messages, and return how many of the 20 the server took."""
    rng, taken = np.random.default_rng(seed), 0
    send(server := Server(store := Store()), "ada", ADA[:-3])
    for n in range(20):
        session, sequence = divmod(n, len(BOB))
        clean = uplink(BOB[sequence], "bob", session, sequence)
        taken += bool(server.receive("bob", mutated(clean, rng), n * 10**10))
        server.receive("bob", encode(clean), n * 10**10 + 7 * 10**9)
    # The decoder refuses a correction that is not finite.
    assert decode(send(server, "ada", ADA[-3:], first=len(ADA) - 3)[-1]).received == len(ADA)
    server.adjust()
    assert_finite(server)
    if folder:
        write_results(folder, server)
        assert np.isfinite(np.loadtxt(folder / "ada.tum")).all()
        assert_finite(Server(store))
    return taken


def test_the_memory_check_notices_a_large_allocation():
    with pytest.raises(AssertionError), allocating_at_most(LIMIT_MB):
        np.zeros(LIMIT_MB * 10**6, np.uint8)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mutated", [with_changed_bytes, with_extreme_field])
@pytest.mark.parametrize(
    "seeds",
    [range(8), pytest.param(range(8, 500), marks=pytest.mark.acceptance)],
    ids=["few", "many"],
)
def test_mutated_messages_cause_no_crash_or_large_allocation(mutated, seeds, tmp_path):
    taken = map_mutated_messages(mutated, seeds[0], tmp_path)  # this also loads the kernels
    for seed in seeds[1:]:
        with allocating_at_most(LIMIT_MB):
            taken += map_mutated_messages(mutated, seed)
    assert taken > 0.3 * 20 * len(seeds)
