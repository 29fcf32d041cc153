"""Arithmetic on 3-vectors and small matrices, for use inside kernels.

Vectors are tuples, which live in registers, so a kernel that uses them allocates nothing.
"""

import math

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel_part

Vector = tuple[float, float, float]


@kernel_part
def vector(array: np.ndarray) -> Vector:
    """Read the first three elements of an array."""
    return array[0], array[1], array[2]


@kernel_part
def store(array: np.ndarray, a: Vector) -> None:
    """Write a vector into the first three elements of an array."""
    array[0], array[1], array[2] = a


@kernel_part
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel_part
def plus(a: Vector, b: Vector, factor: float) -> Vector:
    """Return `a + factor * b`."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@kernel_part
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel_part
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@kernel_part
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel_part
def column(matrix: np.ndarray, index: int) -> Vector:
    return matrix[0, index], matrix[1, index], matrix[2, index]


@kernel_part
def rotate(R: np.ndarray, a: Vector) -> Vector:
    """Return `R @ a`, where R may be the top left corner of a pose."""
    return plus(plus(scaled(column(R, 0), a[0]), column(R, 1), a[1]), column(R, 2), a[2])


@kernel_part
def unrotate(R: np.ndarray, a: Vector) -> Vector:
    """Return `R.T @ a`, where R may be the top left corner of a pose."""
    return dot(column(R, 0), a), dot(column(R, 1), a), dot(column(R, 2), a)


@kernel_part
def turn(rotation_vector: Vector, a: Vector) -> Vector:
    """Return `Exp(rotation_vector) @ a`, by Rodrigues' formula."""
    angle = max(norm(rotation_vector), 1e-12)
    once = cross(rotation_vector, a)
    half = math.sin(angle / 2) / angle
    return plus(plus(a, once, math.sin(angle) / angle), cross(rotation_vector, once), 2 * half**2)


@kernel_part
def accumulate(a: np.ndarray, b: np.ndarray, factor: float) -> None:
    """Add `factor * b` to a, in place and in a's own precision."""
    for i in range(len(a)):
        a[i] += a.dtype.type(factor) * b[i]


@kernel_part
def rescale(a: np.ndarray, factor: float) -> None:
    """Multiply an array by a factor, in place and in its own precision."""
    for i in range(len(a)):
        a[i] *= a.dtype.type(factor)


@kernel_part
def cholesky(A: np.ndarray, size: int) -> None:
    """Overwrite the lower triangle of A's top left corner with its Cholesky factor."""
    for j in range(size):
        for i in range(j, size):
            total = A[i, j]
            for k in range(j):
                total -= A[i, k] * A[j, k]
            A[i, j] = math.sqrt(total) if i == j else total / A[j, j]


@kernel_part
def solve_factored(L: np.ndarray, b: np.ndarray, size: int) -> None:
    """Overwrite b with the x for which L @ L.T @ x = b."""
    for i in range(size):
        for k in range(i):
            b[i] -= L[i, k] * b[k]
        b[i] /= L[i, i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            b[i] -= L[k, i] * b[k]
        b[i] /= L[i, i]


@kernel_part
def solve_lower(L: np.ndarray, a: Vector) -> Vector:
    """Return the x for which `L @ x = a`, where L is a lower triangular 3x3 matrix."""
    x = a[0] / L[0, 0]
    y = (a[1] - L[1, 0] * x) / L[1, 1]
    return x, y, (a[2] - L[2, 0] * x - L[2, 1] * y) / L[2, 2]


@kernel_part
def unit_axis(index: int) -> Vector:
    return ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))[index]


@kernel_part
def count_bits(word: np.uint64) -> int:
    """Count the set bits. The compiler turns this loop into one instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


@kernel_part
def bit_of(member: int) -> np.uint64:
    """Return a member's bit in word `member >> 6` of a bit set."""
    return np.uint64(1) << np.uint64(member & 63)
