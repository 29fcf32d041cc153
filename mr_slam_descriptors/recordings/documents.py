"""Reads YAML files, with errors that name the file and the key."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mr_slam_descriptors.errors import InputError, as_input_error

MAX_YAML_BYTES = 1_000_000  # far more than any calibration, and still parsed in seconds


class _StrictLoader(yaml.SafeLoader):
    """Refuses a key that is given twice, of which PyYAML would keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: '{key.value}' is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# YAML 1.1 takes 1e-3 for text.
_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
_StrictLoader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+.0123456789"))
# OpenCV's matrices are plain mappings with a tag.
_StrictLoader.add_constructor("tag:yaml.org,2002:opencv-matrix", _StrictLoader.construct_mapping)
_OPENCV_DIRECTIVE = "%YAML:1.0"
_KEY_WITHOUT_SPACE = re.compile(r"(?m)^( *\w+:)(?=\S)")


@dataclass(frozen=True)
class Section:
    """A mapping within a YAML file, with a description of where it is."""

    source: str
    entries: dict[str, Any]

    @classmethod
    def load(cls, path: Path) -> "Section":
        """Read a YAML file, whose top level must be a mapping."""
        with as_input_error(path, yaml.YAMLError, RecursionError, ValueError):
            if path.stat().st_size > MAX_YAML_BYTES:
                raise InputError(f"{path}: expected a YAML file, of at most {MAX_YAML_BYTES} bytes")
            entries = yaml.load(_standard_yaml(path.read_text("utf-8-sig")), _StrictLoader) or {}
        if not isinstance(entries, dict):
            raise InputError(f"{path}: expected YAML lines of the form 'name: value'")
        return cls(str(path), entries)

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def __getitem__(self, key: str) -> Any:
        if key not in self.entries:
            raise self.error(f"'{key}' is missing")
        return self.entries[key]

    def section(self, key: str) -> "Section":
        """Return the mapping under a key."""
        if not isinstance(self[key], dict):
            raise self.error(f"expected lines of the form 'name: value' under '{key}'")
        return Section(f"{self.source}, {key}", self[key])

    def numbers(self, key: str, *counts: int, hint: str = "") -> np.ndarray:
        """Return the finite numbers under a key, flattened. Their count must be in `counts`."""
        allowed = " or ".join(map(str, counts))
        error = self.error(f"expected {allowed} finite number(s) in '{key}'{hint and f'; {hint}'}")
        try:
            values = np.array(self[key], dtype=float).ravel()
        except (TypeError, ValueError):
            raise error from None
        if len(values) not in counts or not np.isfinite(values).all():
            raise error
        return values

    def number(self, key: str) -> float:
        """Return the one finite number under a key."""
        return float(self.numbers(key, 1)[0])

    def positive_number(self, key: str) -> float:
        """Return the one number under a key, which must be above zero."""
        number = self.number(key)
        if number <= 0:
            raise self.error(f"'{key}' is {number:g}, but must be positive")
        return number

    def merged(self, other: "Section", keys: Collection[str]) -> "Section":
        """Combine what two files say about one sensor, as Kalibr's inputs and outputs do.

        They must agree on `keys`, which are those that will be read.
        """
        for key in keys:
            if key in self and key in other and not agree(self[key], other[key]):
                raise other.error(f"'{key}' contradicts {self.source}; keep only one of them")
        larger = max(self, other, key=lambda section: len(section.entries))
        return Section(larger.source, self.entries | other.entries)

    def error(self, reason: str) -> InputError:
        """Return an InputError that names this section."""
        return InputError(f"{self.source}: {reason}")


def _standard_yaml(text: str) -> str:
    """Translate OpenCV's dialect, which has its own directive and needs no space after a key."""
    if _OPENCV_DIRECTIVE not in text:
        return text
    return _KEY_WITHOUT_SPACE.sub(r"\1 ", text.replace(_OPENCV_DIRECTIVE, ""))


def agree(one: Any, other: Any) -> bool:
    """Return whether two values are equal, but for the rounding of a program that rewrote them."""
    try:
        a, b = (np.array(value, dtype=float).ravel() for value in (one, other))
    except (TypeError, ValueError):
        return bool(one == other)
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=1e-12, equal_nan=True)


def read_options(path: Path, known: Collection[str]) -> dict[str, Any]:
    """Return the entries of a configuration file that have a value. An unknown key is an error."""
    document = Section.load(path)
    for key in document.entries:
        if key not in known:
            raise document.error(f"'{key}' is not a setting; there are {', '.join(known)}")
    return {key: value for key, value in document.entries.items() if value is not None}
