"""Replaces a command's --out file only once the new one is whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mr_slam_descriptors.errors import as_input_error


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """Yield the path to write. It becomes `out` unless there is an error."""
    partial = out.with_name(f".{out.name}.partial")
    try:
        yield partial
        with as_input_error(out):
            partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)
