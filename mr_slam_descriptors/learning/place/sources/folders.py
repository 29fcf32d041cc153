"""Reads folders of images: a folder per class, numbered images on a route, or one observation."""

import re
import unicodedata
import zlib
from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.photos import Kind, Photos
from mr_slam_descriptors.learning.place.sources.files import find_images
from mr_slam_descriptors.recordings.images import read_rgb

CLASSES = Kind("a folder per class", radius=0.0)
ROUTE = Kind("numbered images along a route", radius=2.0)


def read_folder(folder: Path) -> tuple[Photos, Kind]:
    """Read loose images as a route, or subfolders as classes, and say which kind it was."""
    files = find_images(folder)
    loose = [path for path in files if path.parent == folder]
    if not loose:
        return _read_classes(folder, files), CLASSES
    if len(loose) < len(files):
        raise InputError(
            f"{folder}: holds both images ({loose[0].name}) and folders of images; expected "
            f"either {ROUTE.name} or {CLASSES.name}"
        )
    numbers = [_number(path) for path in files]
    names = [path.name for path in files]
    positions = np.array(numbers, float)[:, None]
    return Photos.of(map(read_rgb, files), list(map(str, numbers)), names, positions), ROUTE


def read_observation(path: Path) -> Photos:
    """Read one image, or a folder of images of one thing, as a query without a position."""
    files = find_images(path) if path.is_dir() else [path]
    count = len(files)
    return Photos.of(map(read_rgb, files), [""] * count, [str(path)] * count, np.empty((count, 0)))


def _read_classes(folder: Path, files: list[Path]) -> Photos:
    parts = [path.relative_to(folder).parts for path in files]
    # macOS spells accented names in another form than Linux and Windows do.
    labels = [unicodedata.normalize("NFC", each[0]) for each in parts]
    # A position that follows from the name is the same in every folder that has the class.
    positions = np.array([_class_position(label) for label in labels], float)
    observations = ["/".join(each[:2]) for each in parts]
    return Photos.of(map(read_rgb, files), labels, observations, positions)


def _class_position(label: str) -> tuple[int, int]:
    """Hash a class's name to a position, so that only images of that class are at distance 0."""
    name = label.encode(errors="surrogateescape")
    return zlib.crc32(name), zlib.adler32(name)


def _number(path: Path) -> int:
    if not (numbers := re.findall(r"\d+", path.stem)):
        raise InputError(f"{path}: its name has no number to give its place along the route")
    return int(numbers[-1])
