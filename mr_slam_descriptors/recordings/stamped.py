"""Text files with a stamp at the start of each row: ASL's tables, and TUM trajectories."""

import csv
import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

import numpy as np

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.numerics.geometry import Trajectory, from_row
from mr_slam_descriptors.recordings import clock

Value = TypeVar("Value")
NumberRows = list[tuple[int, tuple[float, ...]]]

# Each column's usual place, by a pattern for the names that headers give it.
_POSITION = [rf"([pt](_\w+)?_?|.*pos(ition)?[._]?)?{axis}" for axis in "xyz"]
_QUATERNION = [rf"(q|.*orientation).*{axis}" for axis in "xyzw"]
_GYROSCOPE = [rf"(w|g|omega|.*angular).*{axis}" for axis in "xyz"]
_ACCELEROMETER = [rf"(a(?!ng)|.*linear_acc).*{axis}" for axis in "xyz"]
_IMAGE_COLUMNS = {"file_?name": 1}
_IMU_COLUMNS = dict(zip(_GYROSCOPE + _ACCELEROMETER, range(1, 7), strict=True))
_TUM_COLUMNS = dict(zip(_POSITION + _QUATERNION, range(1, 8), strict=True))
_ASL_POSE_COLUMNS = dict(zip(_POSITION + _QUATERNION, (1, 2, 3, 5, 6, 7, 4), strict=True))

MAX_POSE_PERIOD_S = 4.0  # 250 Hz in milliseconds; poses at slow images are closer than this

_STARTS_AS_NUMBER = re.compile(r"\s*[-+]?\.?\d")


def read_image_table(path: Path) -> list[tuple[int, str]]:
    """Each stamp with its file's name, in the order of the file."""
    return _read_asl(path, _IMAGE_COLUMNS, _file_name, clock.MAX_CAMERA_HZ)


def read_imu_table(path: Path) -> NumberRows:
    """Each stamp with the gyroscope's x y z and the accelerometer's, in the order of the file."""
    return _read_asl(path, _IMU_COLUMNS, lambda cells: tuple(map(float, cells)), clock.MAX_IMU_HZ)


def read_pose_table(path: Path) -> NumberRows:
    """Each stamp with its x y z qx qy qz qw, in the order of the file. A blank is NaN."""
    return _read_asl(path, _ASL_POSE_COLUMNS, _pose, clock.MAX_POSE_HZ)


def read_tum(path: Path, max_period_s: float = math.inf) -> NumberRows:
    """Each stamp with its x y z qx qy qz qw, in the order of the file. A blank pose is NaN."""

    def parse_row(cells: list[str], places: list[int]) -> tuple[Decimal, tuple[float, ...]]:
        if len(cells) not in (1, 8):
            raise ValueError
        return Decimal(cells[0]).scaleb(9), _pose(_pick(cells, places))

    layout = "'seconds x y z qx qy qz qw'"
    rows = _read(path, lambda line: line.replace(",", " ").split(), _TUM_COLUMNS, parse_row, layout)
    period_s = (clock.period_ns([stamp_ns for stamp_ns, _ in rows]) or 0) * 1e-9
    if period_s >= max_period_s or max(stamp_ns for stamp_ns, _ in rows) >= 2**63:
        raise InputError(
            f"{path}: the stamps, such as {rows[-1][0] // 10**9}, are too large or too far apart "
            "to be seconds; convert milliseconds, microseconds or nanoseconds to seconds"
        )
    return rows


def read_trajectory(path: Path) -> Trajectory:
    return trajectory(path, read_tum(path))


def trajectory(path: Path, rows: NumberRows) -> Trajectory:
    """Of the rows with a pose: motion capture writes NaN or zeros while it loses its markers."""
    stamps_ns, poses = map(np.array, zip(*rows, strict=True))
    tracked = np.isfinite(poses).all(axis=1) & poses[:, 3:].any(axis=1)
    if not tracked.any():
        raise InputError(f"{path}: no row has a finite pose")
    stamps_ns, order = np.unique(stamps_ns[tracked], return_index=True)
    with as_input_error(path, ValueError):
        return Trajectory(stamps_ns, from_row(poses[tracked][order]))


def _file_name(cells: list[str]) -> str:
    if not (name := cells[0].strip()):
        raise ValueError
    return name


def _pose(cells: list[str]) -> tuple[float, ...]:
    return tuple(float(cell.strip() or "nan") for cell in cells)


def _pick(cells: list[str], places: list[int]) -> list[str]:
    """A stamp that stands alone is a row of blanks."""
    return [cells[place] if len(cells) > 1 else "" for place in places]


def _read_asl(
    path: Path, columns: dict[str, int], parse: Callable[[list[str]], Value], max_hz: float
) -> list[tuple[int, Value]]:
    def parse_row(cells: list[str], places: list[int]) -> tuple[Decimal, Value]:
        stamp_ns, value = Decimal(cells[0]), parse(_pick(cells, places))
        if stamp_ns >= 2**63 or stamp_ns % 1:
            raise ValueError
        return stamp_ns, value

    def split(line: str) -> list[str]:
        return next(csv.reader([line], skipinitialspace=True), [])

    layout = (
        f"a stamp in whole nanoseconds, not seconds, and {len(columns)} more value(s), "
        "separated by commas"
    )
    rows = _read(path, split, columns, parse_row, layout)
    stamps_ns = [stamp_ns for stamp_ns, _ in rows]
    if 3 * len(set(stamps_ns)) < len(stamps_ns):
        raise InputError(
            f"{path}: most stamps repeat, as when they are whole seconds or a spreadsheet has "
            "rounded them; they must be nanoseconds, with every digit"
        )
    clock.check_nanoseconds(stamps_ns, max_hz, path)
    return rows


def _read(
    path: Path,
    split: Callable[[str], list[str]],
    columns: dict[str, int],
    parse_row: Callable[[list[str], list[int]], tuple[Decimal, Value]],
    layout: str,
) -> list[tuple[int, Value]]:
    """Lines of text above the first row are its header. A last row that was cut off is left out."""
    rows: list[tuple[int, Value]] = []
    places, width = list(columns.values()), 0
    header: list[str] = []  # it comes again where files were joined
    with as_input_error(path, csv.Error), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, start=1):
            cells = split(line)
            if not "".join(cells).strip() or cells == header:
                continue
            if not rows and _is_text(cells, len(columns)):
                places = _named_places(split(line.lstrip("# ")), columns) or places
                header = cells
                continue
            if cells[0].startswith(("#", "timestamp")):
                continue
            try:
                stamp_ns, value = parse_row(cells, places)
                if not 0 <= stamp_ns < 1e30:
                    raise ValueError
            except (ValueError, ArithmeticError, IndexError):
                is_cut_off = len(cells) < width or not line.endswith("\n")
                if rows and is_cut_off and not any(map(str.strip, file)):
                    break
                raise InputError(
                    f"{path}, line {number}: expected {layout}, but found {line.strip()[:100]!r}"
                ) from None
            rows.append((int(stamp_ns), value))
            width = len(cells)
    if not rows:
        raise InputError(f"{path}: the table has no rows; expected {layout}")
    return rows


def _is_text(cells: list[str], values: int) -> bool:
    """Whether a line is a comment, title or header, rather than a row whose stamp is damaged."""
    numeric = [bool(_STARTS_AS_NUMBER.match(cell)) for cell in cells]
    return cells[0].startswith("#") or (not numeric[0] and sum(numeric) < values)


def _named_places(header: Sequence[str], columns: dict[str, int]) -> list[int] | None:
    """Where each column is, if the header names them all."""
    names = [re.sub(r"[\[(].*", "", cell).strip().lower() for cell in header]
    names = [name for name, cell in zip(names, header, strict=True) if name or not cell]
    found = [[i for i, name in enumerate(names) if re.fullmatch(each, name)] for each in columns]
    return (
        [each[0] for each in found] if all(len(each) == 1 and each[0] for each in found) else None
    )
