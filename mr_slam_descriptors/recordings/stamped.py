"""Reads text files with a stamp at the start of each row: ASL's tables, and TUM trajectories."""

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
from mr_slam_descriptors.recordings.clock import period_ns
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample, PoseSample
from mr_slam_descriptors.sensors.stamp_units import check_nanoseconds

Value = TypeVar("Value")
NumberRows = list[tuple[int, tuple[float, ...]]]

# Each table maps a pattern for a column's name in a header to that column's usual index.
_POSITION = [rf"([pt](_\w+)?_?|.*pos(ition)?[._]?)?{axis}" for axis in "xyz"]
_QUATERNION = [rf"(q|.*orientation).*{axis}" for axis in "xyzw"]
_GYROSCOPE = [rf"(w|g|omega|.*angular).*{axis}" for axis in "xyz"]
_ACCELEROMETER = [rf"(a(?!ng)|.*linear_acc).*{axis}" for axis in "xyz"]
_IMAGE_COLUMNS = {"file_?name": 1}
_IMU_COLUMNS = dict(zip(_GYROSCOPE + _ACCELEROMETER, range(1, 7), strict=True))
_TUM_COLUMNS = dict(zip(_POSITION + _QUATERNION, range(1, 8), strict=True))
_ASL_POSE_COLUMNS = dict(zip(_POSITION + _QUATERNION, (1, 2, 3, 5, 6, 7, 4), strict=True))

# A TUM file whose rows are this far apart is taken to be in milliseconds, which holds up to 250 Hz.
# A lower limit would also refuse the poses of a slow camera.
MAX_POSE_PERIOD_S = 4.0
# With more rows than this for each distinct stamp, the stamps have lost digits. A file that was
# merely written twice has two.
_MAX_ROWS_PER_STAMP = 3
_MAX_STAMP_NS = 1e30  # above any stamp in a wrong unit, yet it keeps int() from a huge exponent

_STARTS_AS_NUMBER = re.compile(r"\s*[-+]?\.?\d")


def read_image_table(path: Path) -> list[tuple[int, str]]:
    """Read the rows of (stamp, file name) of an ASL camera, in the order of the file."""
    return _read_asl(path, _IMAGE_COLUMNS, _file_name, Frame)


def read_imu_table(path: Path) -> NumberRows:
    """Read the rows of (stamp, gyroscope x y z and accelerometer x y z), in file order."""
    return _read_asl(path, _IMU_COLUMNS, lambda cells: tuple(map(float, cells)), ImuSample)


def read_pose_table(path: Path) -> NumberRows:
    """Read an ASL table as rows of (stamp, x y z qx qy qz qw), in file order. A blank is NaN."""
    return _read_asl(path, _ASL_POSE_COLUMNS, _pose, PoseSample)


def read_tum(path: Path, max_period_s: float = math.inf) -> NumberRows:
    """Read a TUM file as rows of (stamp, x y z qx qy qz qw), in file order. A blank is NaN."""

    def parse_row(cells: list[str], indices: list[int]) -> tuple[Decimal, tuple[float, ...]]:
        if len(cells) not in (1, 8):
            raise ValueError
        return Decimal(cells[0]).scaleb(9), _pose(_select(cells, indices))

    layout = "'seconds x y z qx qy qz qw'"
    rows = _read_rows(
        path, lambda line: line.replace(",", " ").split(), _TUM_COLUMNS, parse_row, layout
    )
    period_s = (period_ns([stamp_ns for stamp_ns, _ in rows]) or 0) * 1e-9
    if period_s >= max_period_s or max(stamp_ns for stamp_ns, _ in rows) >= 2**63:
        raise InputError(
            f"{path}: the stamps, such as {rows[-1][0] // 10**9}, are too large or too far apart "
            "to be seconds; convert milliseconds, microseconds or nanoseconds to seconds"
        )
    return rows


def read_trajectory(path: Path) -> Trajectory:
    """Read a TUM file as a trajectory."""
    return trajectory(path, read_tum(path))


def trajectory(path: Path, rows: NumberRows) -> Trajectory:
    """Build a trajectory from the rows that hold a pose, sorted by stamp.

    Motion capture writes NaN or zeros while it has lost its markers. Those rows are left out.
    """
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


def _select(cells: list[str], indices: list[int]) -> list[str]:
    """Return the cells at these indices. A stamp that stands alone counts as a row of blanks."""
    return [cells[index] if len(cells) > 1 else "" for index in indices]


def _read_asl(
    path: Path, columns: dict[str, int], parse: Callable[[list[str]], Value], kind: type
) -> list[tuple[int, Value]]:
    """Read an ASL table, and check that its stamps are nanoseconds for this `kind` of sensor."""

    def parse_row(cells: list[str], indices: list[int]) -> tuple[Decimal, Value]:
        stamp_ns, value = Decimal(cells[0]), parse(_select(cells, indices))
        if stamp_ns >= 2**63 or stamp_ns % 1 != 0:
            raise ValueError
        return stamp_ns, value

    def split(line: str) -> list[str]:
        return next(csv.reader([line], skipinitialspace=True), [])

    layout = (
        f"a stamp in whole nanoseconds, not seconds, and {len(columns)} more value(s), "
        "separated by commas"
    )
    rows = _read_rows(path, split, columns, parse_row, layout)
    stamps_ns = [stamp_ns for stamp_ns, _ in rows]
    if _MAX_ROWS_PER_STAMP * len(set(stamps_ns)) < len(stamps_ns):
        raise InputError(
            f"{path}: most stamps repeat, as when they are whole seconds or a spreadsheet has "
            "rounded them; they must be nanoseconds, with every digit"
        )
    check_nanoseconds(stamps_ns, kind, path)
    return rows


def _read_rows(
    path: Path,
    split: Callable[[str], list[str]],
    columns: dict[str, int],
    parse_row: Callable[[list[str], list[int]], tuple[Decimal, Value]],
    layout: str,
) -> list[tuple[int, Value]]:
    """Parse the rows of a table. `layout` describes a valid row, for the error message.

    Lines of text above the first row are its header. A last row that was cut off is left out.
    """
    rows: list[tuple[int, Value]] = []
    indices = list(columns.values())
    width = 0  # the number of cells in the last row
    header: list[str] = []  # it is repeated where files were joined
    with as_input_error(path, csv.Error), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, start=1):
            cells = split(line)
            if not "".join(cells).strip() or cells == header:
                continue
            if not rows and _is_text(cells, len(columns)):
                indices = _indices_in_header(split(line.lstrip("# ")), columns) or indices
                header = cells
                continue
            if cells[0].startswith(("#", "timestamp")):
                continue
            try:
                stamp_ns, value = parse_row(cells, indices)
                if not 0 <= stamp_ns < _MAX_STAMP_NS:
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
    """Return whether a line is a comment, title or header, and not a row with a damaged stamp."""
    numeric = [bool(_STARTS_AS_NUMBER.match(cell)) for cell in cells]
    return cells[0].startswith("#") or (not numeric[0] and sum(numeric) < values)


def _indices_in_header(header: Sequence[str], columns: dict[str, int]) -> list[int] | None:
    """Return each column's index, or None unless the header names each exactly once."""
    names = [re.sub(r"[\[(].*", "", cell).strip().lower() for cell in header]
    # A unit that stands apart, as in `x [m]`, is no column of its own.
    names = [name for name, cell in zip(names, header, strict=True) if name or not cell]
    found = [[i for i, name in enumerate(names) if re.fullmatch(each, name)] for each in columns]
    if any(len(matches) != 1 or matches == [0] for matches in found):  # column 0 is the stamp
        return None
    return [matches[0] for matches in found]
