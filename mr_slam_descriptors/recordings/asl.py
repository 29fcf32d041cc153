"""The ASL folder layout, in which EuRoC is published."""

import csv
import math
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

import numpy as np

from mr_slam_descriptors.errors import InputError, blaming
from mr_slam_descriptors.geometry import Trajectory, from_row
from mr_slam_descriptors.recordings.calibration import CAMERAS, Calibration, asl_root
from mr_slam_descriptors.recordings.images import read_grey
from mr_slam_descriptors.sensors import Frame, ImuSample, in_order

TRUTH_TABLE = "state_groundtruth_estimate0/data.csv"

Value = TypeVar("Value")


class AslFolder:
    def __init__(self, folder: Path, calibration: Calibration) -> None:
        self._root = root = asl_root(folder)
        names = CAMERAS[: len(calibration.rig.cameras) if (root / "cam1").is_dir() else 1]
        self.calibration = calibration.first_cameras(len(names))
        self._files = [_read_table(root / name / "data.csv", 1, _file_name) for name in names]
        self._imu = _read_table(root / "imu0" / "data.csv", 6, _numbers)
        self.frame_count = len(self._files[0])
        if self._files[0].keys().isdisjoint(self._files[-1]):
            raise InputError(
                f"{root / 'cam1' / 'data.csv'}: shares no stamp with cam0, so no images pair; "
                "make the stamps equal, or give --mono"
            )
        if min(self._imu) > max(self._files[0]) or max(self._imu) < min(self._files[0]):
            raise InputError(
                f"{root / 'imu0' / 'data.csv'}: its stamps do not overlap those of cam0; both must "
                "be nanoseconds on one clock"
            )

    def read(self) -> Iterator[ImuSample | Frame]:
        samples = (ImuSample(stamp, row[:3], row[3:]) for stamp, row in self._imu.items())
        return in_order(samples, map(self._frame, self._files[0]))

    def _frame(self, stamp_ns: int) -> Frame:
        cameras = (camera for camera, files in enumerate(self._files) if stamp_ns in files)
        return Frame(stamp_ns, tuple(self._image(camera, stamp_ns) for camera in cameras))

    def _image(self, camera: int, stamp_ns: int) -> np.ndarray:
        path = self._root / CAMERAS[camera] / "data" / self._files[camera][stamp_ns]
        image = read_grey(path)
        self.calibration.check_size(camera, (image.shape[1], image.shape[0]), path)
        return image


def read_truths(recordings: Mapping[str, Path]) -> dict[str, Trajectory]:
    """The ground truth of the recordings that have one. It is for scoring only."""
    tables = {name: asl_root(path) / TRUTH_TABLE for name, path in recordings.items()}
    return {name: _read_truth(table) for name, table in tables.items() if table.is_file()}


def _read_truth(path: Path) -> Trajectory:
    table = _read_table(path, 7, lambda cells: tuple(map(float, cells)))
    rows = np.array(list(table.values()))[:, [0, 1, 2, 4, 5, 6, 3]]
    tracked = np.isfinite(rows).all(axis=1)  # motion capture writes NaN while it loses its markers
    if not tracked.any():
        raise InputError(f"{path}: no row has a finite pose")
    with blaming(path, ValueError):
        return Trajectory(np.array(list(table))[tracked], from_row(rows[tracked]))


def _file_name(cells: list[str]) -> str:
    if not (name := cells[0].strip()):
        raise ValueError
    return name


def _numbers(cells: list[str]) -> tuple[float, ...]:
    numbers = tuple(map(float, cells))
    if not math.isfinite(sum(numbers)):
        raise ValueError
    return numbers


def _read_table(path: Path, width: int, parse: Callable[[list[str]], Value]) -> dict[int, Value]:
    """The `width` cells after each stamp, parsed, in order of time."""
    table: dict[int, Value] = {}
    with blaming(path, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        for line, cells in enumerate(csv.reader(file, skipinitialspace=True), start=1):
            if not "".join(cells).strip() or cells[0].startswith(("#", "timestamp")):
                continue
            try:
                stamp = Decimal(cells[0])
                if len(cells) <= width or not 0 <= stamp < 2**63 or stamp % 1:
                    raise ValueError
                value = parse(cells[1 : 1 + width])
            except (ValueError, ArithmeticError):
                raise InputError(
                    f"{path}, line {line}: expected a stamp in whole nanoseconds and {width} more "
                    f"value(s), separated by commas, but found {','.join(cells)[:100]!r}"
                ) from None
            if table.setdefault(int(stamp), value) != value:
                raise InputError(f"{path}, line {line}: another row has the same stamp, {cells[0]}")
    if not table:
        raise InputError(f"{path}: the table has no rows")
    return dict(sorted(table.items()))
