"""Reads a UBC PhotoTour set (Brown and Winder): sheets of 64x64 patches, with their labels."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.learning.descriptor.sources.images import reduced, split_grid
from mr_slam_descriptors.learning.descriptor.sources.patch_set import EvaluationPairs, PatchSet
from mr_slam_descriptors.recordings.images import read_grey

_POINTS, _PAIRS = "info.txt", "m50_100000_100000_0.txt"
_SIDE, _PER_ROW = 64, 16
_PER_SHEET = _PER_ROW * _PER_ROW
_LAYOUT = f"a UBC set holds patches0000.bmp and on, {_POINTS} and {_PAIRS}"


def is_ubc(folder: Path) -> bool:
    return any(folder.glob("patches[0-9]*.bmp"))


def read_ubc(folder: Path) -> PatchSet:
    points = _read_columns(folder / _POINTS, (0,))[:, 0]
    sheets = [reduced(sheet).round().astype(np.uint8) for sheet in _sheets(folder, len(points))]
    return PatchSet.labelled(np.concatenate(sheets), points)


def read_ubc_pairs(folder: Path) -> EvaluationPairs:
    """Read the set's 100,000 test pairs, on which the literature reports."""
    table = _read_columns(folder / _PAIRS, (0, 3, 1, 4))  # two patches, and then their two points
    rows, pairs = np.unique(table[:, :2], return_inverse=True)
    matching = table[:, 2] == table[:, 3]
    if matching.all() or not matching.any():
        raise InputError(f"{folder / _PAIRS}: expected both matching and non-matching pairs")
    patches = [
        sheet[rows[rows // _PER_SHEET == index] % _PER_SHEET]
        for index, sheet in enumerate(_sheets(folder, rows[-1] + 1))
    ]
    return EvaluationPairs(np.concatenate(patches), pairs.reshape(-1, 2), matching)


def _read_columns(path: Path, columns: tuple[int, ...]) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"{path}: missing; {_LAYOUT}")
    complaint = f"{path}: expected rows of {max(columns) + 1} or more whole numbers"
    with (
        as_input_error(complaint, ValueError, UserWarning),
        warnings.catch_warnings(action="error"),
    ):
        return np.loadtxt(path, np.uint32, usecols=columns, ndmin=2, encoding="utf-8-sig")


def _sheets(folder: Path, count: int) -> Iterator[np.ndarray]:
    """Yield the first `count` patches sheet by sheet, without the blanks that pad the last one."""
    for index, start in enumerate(range(0, count, _PER_SHEET)):
        path = folder / f"patches{index:04}.bmp"
        if not path.is_file():
            raise InputError(f"{path}: missing, though the set's lists name {count} patches")
        sheet, side = read_grey(path), _SIDE * _PER_ROW
        if sheet.shape != (side, side):
            raise InputError(
                f"{path}: is {sheet.shape[1]}x{sheet.shape[0]} pixels; a UBC sheet is {side}x{side}"
            )
        yield split_grid(sheet, _SIDE)[: count - start]
