"""Finds the keyframes whose descriptors are near a query's, by multi-index hashing.

Norouzi et al. split a code into parts, and keep a table for each part. Here a code is found if one
of its four parts differs from the query's in at most one bit. Each bucket holds its codes side by
side, so a search reads little memory however large the index is.
"""

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part
from mr_slam_descriptors.numerics.vectors import count_bits
from mr_slam_descriptors.protocol.records import DESCRIPTOR_BITS

_PART_BITS = 16  # longer parts have emptier buckets, but miss more neighbours
_PARTS, _BUCKETS = DESCRIPTOR_BITS // _PART_BITS, 2**_PART_BITS
_MAX_BITS = 13  # beyond this, chance matches outnumber true ones
_MAX_NEIGHBOURS = 12  # only the nearest vote, so that a common descriptor cannot swamp the others
# New codes are searched one by one, until there are enough to be worth sorting into the tables.
_LEAST_UNSORTED, _UNSORTED_SHARE = 2000, 0.005


class DescriptorIndex:
    """Holds descriptors, each with its owner, which is the keyframe that observed it."""

    def __init__(self) -> None:
        self._starts = np.zeros((_PARTS, _BUCKETS + 1), np.int32)
        self._codes = np.zeros((_PARTS, 0), np.uint64)
        self._owners = np.zeros((_PARTS, 0), np.int32)
        self._new_codes = np.zeros(0, np.uint64)
        self._new_owners = np.zeros(0, np.int32)

    def __len__(self) -> int:
        return self._codes.shape[1] + len(self._new_codes)

    def add(self, descriptors: np.ndarray, keyframes: np.ndarray) -> None:
        self._new_codes = np.append(self._new_codes, descriptors)
        self._new_owners = np.append(self._new_owners, keyframes.astype(np.int32))
        if len(self._new_codes) > max(_LEAST_UNSORTED, _UNSORTED_SHARE * len(self)):
            tables = self._starts, self._codes, self._owners
            self._starts, self._codes, self._owners = _merge(
                *tables, self._new_codes, self._new_owners
            )
            self._new_codes = self._new_codes[:0]
            self._new_owners = self._new_owners[:0]

    def search(self, descriptors: np.ndarray) -> np.ndarray:
        """Return the keyframe of each near neighbour of each descriptor."""
        tables = self._starts, self._codes, self._owners
        return _search(*tables, self._new_codes, self._new_owners, np.unique(descriptors))


@kernel_part
def _bucket(code: np.uint64, part: int) -> int:
    """Return one part of a code, which is its bucket in that part's table."""
    return np.int64(code >> np.uint64(_PART_BITS * part)) & (_BUCKETS - 1)


@kernel("i4[:, ::1]", "u8[:, ::1]", "i4[:, ::1]", "u8[::1]", "i4[::1]")
def _merge(
    starts: np.ndarray,
    codes: np.ndarray,
    owners: np.ndarray,
    new_codes: np.ndarray,
    new_owners: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return new tables that hold the old and the new codes, by a counting sort."""
    total = codes.shape[1] + len(new_codes)
    all_starts = np.zeros(starts.shape, np.int32)
    all_codes = np.empty((_PARTS, total), np.uint64)
    all_owners = np.empty((_PARTS, total), np.int32)
    for part in range(_PARTS):
        free = np.zeros(_BUCKETS, np.int32)  # first how many each bucket gains, then where they go
        for code in new_codes:
            free[_bucket(code, part)] += 1
        for bucket in range(_BUCKETS):
            at = all_starts[part, bucket]
            for old in range(starts[part, bucket], starts[part, bucket + 1]):
                all_codes[part, at] = codes[part, old]
                all_owners[part, at] = owners[part, old]
                at += 1
            all_starts[part, bucket + 1], free[bucket] = at + free[bucket], at
        for new, code in enumerate(new_codes):
            at = free[_bucket(code, part)]
            all_codes[part, at], all_owners[part, at] = code, new_owners[new]
            free[_bucket(code, part)] += 1
    return all_starts, all_codes, all_owners


@kernel_part
def _first_close_part(difference: np.uint64) -> int:
    """Return the first part that differs in at most one bit. Only its table counts the code."""
    for part in range(_PARTS):
        if count_bits(np.uint64(_bucket(difference, part))) <= 1:
            return part
    return _PARTS


@kernel_part
def _keep_nearest(nearest: np.ndarray, bits: int, owner: int) -> None:
    """Let a neighbour replace the furthest in `nearest`, if it is nearer.

    An entry has the Hamming distance in its upper 32 bits, and the owner in its lower.
    """
    worst = nearest.argmax()
    nearest[worst] = min(nearest[worst], bits << 32 | owner)


@kernel("i4[:, ::1]", "u8[:, ::1]", "i4[:, ::1]", "u8[::1]", "i4[::1]", "u8[::1]")
def _search(
    starts: np.ndarray,
    codes: np.ndarray,
    owners: np.ndarray,
    new_codes: np.ndarray,
    new_owners: np.ndarray,
    queries: np.ndarray,
) -> np.ndarray:
    empty = (_MAX_BITS + 1) << 32
    nearest = np.full((len(queries), _MAX_NEIGHBOURS), empty)
    for i, query in enumerate(queries):
        for part in range(_PARTS):
            for flipped in range(_PART_BITS + 1):  # the last flips no bit of the part
                bucket = (_bucket(query, part) ^ (1 << flipped)) & (_BUCKETS - 1)
                for at in range(starts[part, bucket], starts[part, bucket + 1]):
                    difference = codes[part, at] ^ query
                    if (
                        count_bits(difference) <= _MAX_BITS
                        and _first_close_part(difference) == part
                    ):
                        _keep_nearest(nearest[i], count_bits(difference), owners[part, at])
        for at, code in enumerate(new_codes):
            if count_bits(code ^ query) <= _MAX_BITS:
                _keep_nearest(nearest[i], count_bits(code ^ query), new_owners[at])
    entries = nearest.ravel()
    return entries[entries < empty] & 0xFFFFFFFF
