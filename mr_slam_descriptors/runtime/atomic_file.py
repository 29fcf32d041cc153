"""Writes a file so that nobody ever reads half of it."""

from pathlib import Path

from mr_slam_descriptors.errors import as_input_error


def write_atomically(path: Path, data: bytes) -> None:
    """Write a hidden file beside `path`, and then rename it to `path`.

    Wherever the program stops, `path` holds either all of `data` or what it held before.
    """
    partial = path.with_name(f".{path.name}.partial")
    with as_input_error(path):
        try:
            partial.write_bytes(data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
