"""Reads a CSV file that lists images with their latitude and longitude."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.learning.place.photos import Kind, Photos, check_count
from mr_slam_descriptors.recordings.images import read_rgb

GEOTAGS = Kind("a CSV file of geotags", radius=25.0)

_COLUMNS = ("image", "latitude", "longitude")
_EARTH_RADIUS_M = 6_371_000.0


def read_geotags(path: Path) -> Photos:
    """Read the listed images, with positions in metres from the Earth's centre.

    So the positions of all files are in one frame.
    """
    tags: dict[str, tuple[float, float]] = {}
    for line, (image, *angles) in _rows(path):
        where = f"{path}, line {line}"
        degrees = _degrees(angles[0], 90, where), _degrees(angles[1], 180, where)
        if not image:
            raise InputError(f"{where}: names no image")
        if tags.setdefault(image.replace("\\", "/"), degrees) != degrees:
            raise InputError(f"{where}: an earlier row gives {image} another position")
    if not tags:
        raise InputError(f"{path}: lists no images")
    check_count(len(tags), path)
    latitude, longitude = np.radians(list(tags.values())).T
    up = [
        np.cos(latitude) * np.cos(longitude),
        np.cos(latitude) * np.sin(longitude),
        np.sin(latitude),
    ]
    images = (read_rgb(path.parent / name) for name in tags)
    return Photos.of(images, list(tags), list(tags), _EARTH_RADIUS_M * np.column_stack(up))


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number, and its cells in the order of `_COLUMNS`."""
    with as_input_error(f"{path}: unreadable as CSV in UTF-8", csv.Error):
        lines = path.read_text("utf-8-sig").splitlines()
        # Spreadsheets in many countries save with semicolons, and then with decimal commas.
        first_line = next((line for line in lines if line.strip()), "")
        delimiter = max(",;\t", key=first_line.count)
        table = enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), start=1)
        rows = [(line, [cell.strip() for cell in row]) for line, row in table]
    rows = [(line, row) for line, row in rows if any(row)]
    header = [cell.lower() for cell in rows[0][1]] if rows else []
    if any(header.count(name) != 1 for name in _COLUMNS):
        raise InputError(
            f"{path}: expected a first row that names the columns {','.join(_COLUMNS)} once each, "
            f"but found {','.join(header)[:100]!r}"
        )
    columns = [header.index(name) for name in _COLUMNS]
    for line, row in rows[1:]:
        if len(row) <= max(columns) or any(row[len(header) :]):
            raise InputError(f"{path}, line {line}: has {len(row)} cells, not {len(header)}")
        yield line, [row[column] for column in columns]


def _degrees(cell: str, limit: float, where: str) -> float:
    try:
        if abs(value := float(cell.replace(",", "."))) <= limit:
            return value
        raise ValueError
    except ValueError:
        raise InputError(
            f"{where}: expected degrees from -{limit} to {limit}, such as -27.4772, "
            f"but found {cell[:40]!r}"
        ) from None
