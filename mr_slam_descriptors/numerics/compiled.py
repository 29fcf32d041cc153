"""The decorators that compile hot loops with numba, and keep them in its cache.

A kernel must import its callees and constants by name, so that the cache notices when they change.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event, sigutils
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

# These are all the fast-math flags but those that assume away NaN, which marks missing data.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}


class _CompilationNotice(event.Listener):
    """Explains the long silence of the first start, if there is a terminal."""

    given = False

    def on_start(self, _: event.Event) -> None:
        if not self.given and sys.stderr.isatty():
            print("Compiling for this machine, which is needed only once...", file=sys.stderr)
        self.given = True

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())


def kernel(*signature: Any) -> Callable[[Function], Function]:
    """Compile a function on import, so that no frame ever waits for the compiler.

    Give a whole numba signature as one string, or else the type of each argument.
    """
    is_whole = isinstance(signature[0], str) and "(" in signature[0]
    parsed = signature[0] if is_whole else tuple(map(_numba_type, signature))

    def compile_function(function: Function) -> Function:
        # numba watches only the kernel's own file, but it names the cache after the function.
        function.__qualname__ += "_" + _digest(function)
        return numba.njit([parsed], cache=True, **_OPTIONS)(function)  # type: ignore[call-overload]

    return compile_function


def kernel_part(function: Function) -> Function:
    """Mark a function that kernels call. It is compiled and cached with them."""
    return numba.njit(**_OPTIONS)(function)  # type: ignore[call-overload]


def record_type(named_tuple: type, *fields: Any) -> Any:
    """Return the numba type of a named tuple whose fields have these types."""
    return numba.types.NamedTuple([_numba_type(each) for each in fields], named_tuple)


def _numba_type(given: Any) -> Any:
    return sigutils.normalize_signature(f"({given},)")[0][0] if isinstance(given, str) else given


@cache
def _digest(function: Callable[..., Any]) -> str:
    """Hash a function's code, with that of its callees and the constants that they all read."""
    digest = hashlib.sha256()
    for ingredient in _ingredients(function.__code__, function.__globals__):
        digest.update(ingredient)
    return digest.hexdigest()[:12]


def _is_our_function(value: Any) -> bool:
    return inspect.isfunction(value) and value.__module__.startswith("mr_slam_descriptors.")


def _ingredients(code: Any, namespace: dict[str, Any]) -> Iterator[bytes]:
    yield code.co_code + " ".join(code.co_names).encode()
    values: list[Any] = [*code.co_consts, *map(namespace.get, code.co_names)]
    for value in values:
        if inspect.iscode(value):
            yield from _ingredients(value, namespace)
        elif is_jitted(value) or _is_our_function(value):
            yield _digest(getattr(value, "py_func", value)).encode()
        elif isinstance(value, np.ndarray):
            yield value.tobytes()
        elif isinstance(value, int | float | str | tuple | np.generic):
            yield repr(value).encode()
