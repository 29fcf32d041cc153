"""The one way that hot loops are compiled, and 3-vector arithmetic for use inside them.

Vectors are tuples, which live in registers: a kernel that uses them allocates nothing.
"""

import math
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])
Vector = tuple[float, float, float]

# Every fast-math flag but those that assume away NaN, which marks a missing observation.
_OPTIONS = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}


class _Notice(event.Listener):
    """Explains the first start's long silence, on a terminal."""

    given = False

    def on_start(self, _: event.Event) -> None:
        if not self.given and sys.stderr.isatty():
            print("Compiling for this machine, which is needed only once...", file=sys.stderr)
        self.given = True

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())


def kernel(signature: str) -> Callable[[Function], Function]:
    """Compile on import, so that no frame ever waits for the compiler."""
    return numba.njit(signature, **_OPTIONS)  # type: ignore[call-overload]


def part(function: Function) -> Function:
    """A piece of a kernel, compiled with its callers."""
    return numba.njit(**_OPTIONS)(function)  # type: ignore[call-overload]


@part
def vector(array: np.ndarray) -> Vector:
    return array[0], array[1], array[2]


@part
def store(array: np.ndarray, a: Vector) -> None:
    array[0], array[1], array[2] = a


@part
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@part
def plus(a: Vector, b: Vector, factor: float) -> Vector:
    """a + factor * b"""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@part
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@part
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@part
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@part
def column(matrix: np.ndarray, index: int) -> Vector:
    return matrix[0, index], matrix[1, index], matrix[2, index]


@part
def rotate(R: np.ndarray, a: Vector) -> Vector:
    """R @ a, where R may be the top left corner of a pose."""
    return plus(plus(scaled(column(R, 0), a[0]), column(R, 1), a[1]), column(R, 2), a[2])


@part
def unrotate(R: np.ndarray, a: Vector) -> Vector:
    """R.T @ a, where R may be the top left corner of a pose."""
    return dot(column(R, 0), a), dot(column(R, 1), a), dot(column(R, 2), a)


@part
def turn(rotation_vector: Vector, a: Vector) -> Vector:
    """Exp(rotation_vector) @ a, by Rodrigues' formula."""
    angle = max(norm(rotation_vector), 1e-12)
    once = cross(rotation_vector, a)
    half = math.sin(angle / 2) / angle
    return plus(plus(a, once, math.sin(angle) / angle), cross(rotation_vector, once), 2 * half**2)


@part
def accumulate(a: np.ndarray, b: np.ndarray, factor: float) -> None:
    """a += factor * b, in a's own precision."""
    for i in range(len(a)):
        a[i] += a.dtype.type(factor) * b[i]


@part
def rescale(a: np.ndarray, factor: float) -> None:
    for i in range(len(a)):
        a[i] *= a.dtype.type(factor)


@part
def cholesky(A: np.ndarray, size: int) -> None:
    """Overwrite the lower triangle of A's top left corner with its Cholesky factor."""
    for j in range(size):
        for i in range(j, size):
            total = A[i, j]
            for k in range(j):
                total -= A[i, k] * A[j, k]
            A[i, j] = math.sqrt(total) if i == j else total / A[j, j]


@part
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
