"""Finds image files."""

from pathlib import Path

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.learning.place.photos import check_count
from mr_slam_descriptors.recordings.images import IMAGE_SUFFIXES


def find_images(folder: Path) -> list[Path]:
    """List the images in a folder and up to two levels below it, sorted and without hidden ones."""
    with as_input_error(folder):
        found = _images_below(folder, levels=2)
    if not found:
        raise InputError(
            f"{folder}: holds no images; expected files ending {' '.join(IMAGE_SUFFIXES)}"
        )
    check_count(len(found), folder)
    return found


def _images_below(folder: Path, levels: int) -> list[Path]:
    found = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            found += _images_below(path, levels - 1) if levels else []
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            found.append(path)
    return found
