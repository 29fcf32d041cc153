"""Defines the result of a check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """A problem in a recording, with the way to fix it."""

    fact: str
    fix: str
    mistake: bool = True  # False if the finding is only that something could not be checked
