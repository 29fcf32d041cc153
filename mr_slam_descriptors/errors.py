"""Defines the error for bad input, which users can fix themselves."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(Exception):
    """The input is bad. The message is one line that names the file or topic, and the remedy."""


@contextmanager
def as_input_error(source: Path | str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn a failure to read `source`, or an error of one of `kinds`, into an InputError."""
    kinds += (OSError, UnicodeError)
    try:
        yield
    except kinds as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"{source}: {reason}") from error
