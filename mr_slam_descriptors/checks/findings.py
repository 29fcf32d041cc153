"""Defines the result of a check."""

from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    PROBLEM = "Problem"
    NOTE = "Note"  # it is wrong, but costs no accuracy
    NOT_CHECKED = "Not checked"


@dataclass(frozen=True)
class Finding:
    """A problem in a recording, with the way to fix it."""

    fact: str
    fix: str
    severity: Severity = Severity.PROBLEM
