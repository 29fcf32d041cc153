import numpy as np
import pytest

from mr_slam_descriptors.server.loops.descriptor_index import DescriptorIndex

MAX_BITS, MAX_NEIGHBOURS = 13, 12


def flipped(codes, counts, rng):
    """Return each code with its count of bits flipped."""
    flips = rng.random((len(codes), 64)).argsort(axis=1) < np.reshape(counts, (-1, 1))
    return codes ^ np.packbits(flips, axis=1).view(np.uint64).ravel()


def bits_by_part(codes, query):
    return np.unpackbits((codes ^ query).view(np.uint8)).reshape(-1, 4, 16).sum(axis=2)


@pytest.mark.parametrize("batches", [1, 2, 3], ids=["sorted", "sorted twice", "partly sorted"])
def test_the_index_finds_what_brute_force_finds_under_the_same_rule(batches):
    rng, index = np.random.default_rng(batches), DescriptorIndex()
    queries = rng.integers(2**64, size=60, dtype=np.uint64)
    ends = [2500, 5000, 5500][:batches]
    codes = rng.integers(2**64, size=ends[-1], dtype=np.uint64)
    near = rng.choice(len(codes), 10 * len(queries), replace=False)
    codes[near] = flipped(np.tile(queries, 10), rng.integers(17, size=len(near)), rng)
    for owners in np.split(np.arange(len(codes)), ends[:-1]):
        index.add(codes[owners], owners)
    assert len(index) == len(codes)

    found = 0
    for query in queries:
        bits = bits_by_part(codes, query)
        # Codes that are not yet sorted into the tables are compared one by one.
        reachable = (bits.min(axis=1) <= 1) | (np.arange(len(codes)) >= 5000)
        expected = np.flatnonzero(reachable & (bits.sum(axis=1) <= MAX_BITS))
        assert sorted(index.search(np.array([query]))) == expected.tolist()
        found += len(expected)
    assert len(index.search(np.tile(queries, 2))) == found > 300  # a repeated query votes once


def test_every_code_within_seven_bits_is_found():
    rng, index = np.random.default_rng(0), DescriptorIndex()
    codes = rng.integers(2**64, size=3000, dtype=np.uint64)
    index.add(codes, np.arange(len(codes)))
    assert set(index.search(flipped(codes, 7, rng))) == set(range(len(codes)))


@pytest.mark.parametrize("count", [100, 3000])
def test_a_common_descriptor_gives_only_its_nearest_neighbours(count):
    rng, index = np.random.default_rng(0), DescriptorIndex()
    query, bits = rng.integers(2**64, size=1, dtype=np.uint64), rng.integers(3, 8, count)
    nearest = rng.choice(count, MAX_NEIGHBOURS, replace=False)
    bits[nearest] = 2
    index.add(flipped(query.repeat(count), bits, rng), np.arange(count))
    assert sorted(index.search(query)) == sorted(nearest)


def test_an_empty_index_finds_nothing():
    assert not len(DescriptorIndex().search(np.zeros(3, np.uint64)))
