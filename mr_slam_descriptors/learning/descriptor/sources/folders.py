"""Finds out what users' folders hold, at any depth, and reads it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.learning.descriptor.sources.hpatches import is_hpatches, read_hpatches
from mr_slam_descriptors.learning.descriptor.sources.patch_set import EvaluationPairs, PatchSet
from mr_slam_descriptors.learning.descriptor.sources.photos import read_photo
from mr_slam_descriptors.learning.descriptor.sources.posed import PROJECTIONS, read_posed_views
from mr_slam_descriptors.learning.descriptor.sources.sheets import read_sheet
from mr_slam_descriptors.learning.descriptor.sources.tracks import read_tracks
from mr_slam_descriptors.learning.descriptor.sources.ubc import is_ubc, read_ubc, read_ubc_pairs
from mr_slam_descriptors.recordings.images import IMAGE_SUFFIXES
from mr_slam_descriptors.recordings.recording import is_recording

_PHOTO_SCENES = 200_000  # over all photographs, however many there are: 0.8 GB
_EXPECTED = (
    "expected photographs, a UBC set (patches0000.bmp, info.txt), HPatches (ref.png, e1.png), "
    f"posed views ({PROJECTIONS}), sheets of patches (sheet*.png) or a recording"
)

Source = tuple[str, Path]  # a kind of data, and where it lies


def find_sources(paths: Sequence[Path]) -> list[Source]:
    """Find all the data under some paths, sorted so that a seed means the same everywhere."""
    sources: set[Source] = set()
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such folder or file")
        if not (found := set(_walk(path, set()))):
            raise InputError(f"{path}: holds no data; {_EXPECTED}")
        sources |= found
    return sorted(sources)


def read_sources(
    sources: Sequence[Source], seed: int, calibration: str, on_source: Callable[[int], None]
) -> dict[str, PatchSet]:
    """Read the patches of each kind of data. `calibration` is for recordings that hold none."""
    rng = np.random.default_rng(seed)
    photos = [kind for kind, _ in sources].count("photos")
    readers: dict[str, Callable[[Path], PatchSet]] = {
        "HPatches": read_hpatches,
        "UBC": read_ubc,
        "photos": lambda path: read_photo(path, max(_PHOTO_SCENES // photos, 1), rng),
        "posed views": lambda path: read_posed_views(path, rng),
        "recordings": lambda path: read_tracks(path, calibration),
        "sheets": read_sheet,
    }
    parts = defaultdict(list)
    for done, (kind, path) in enumerate(sources, start=1):
        parts[kind].append(readers[kind](path))
        on_source(done)
    # Each kind's parts are dropped as soon as they are joined, to keep the peak memory down.
    return {kind: PatchSet.joined(parts.pop(kind)) for kind in list(parts)}


def read_evaluation_pairs(path: Path, calibration: str = "") -> EvaluationPairs:
    """Read a UBC set's own pairs or, from other data, draw pairs in the same way each time."""
    sources = find_sources([path])
    if ubc := [folder for kind, folder in sources if kind == "UBC"]:
        if len(sources) > 1:
            raise InputError(f"{path}: holds more than the UBC set {ubc[0]}; name each set apart")
        return read_ubc_pairs(ubc[0])
    patches = PatchSet.joined(read_sources(sources, 0, calibration, lambda _: None).values())
    if len(patches.views) < 2:
        raise InputError(f"{path}: gave no matching patches; {_EXPECTED}, with more detail")
    return patches.evaluation_pairs(np.random.default_rng(0))


def _walk(path: Path, visited: set[Path]) -> Iterator[Source]:
    with as_input_error(path):
        if kind := _kind(path):
            yield kind, path
        elif path.is_dir() and path.resolve() not in visited:  # links can form a circle
            visited.add(path.resolve())
            for child in sorted(path.iterdir()):
                if not child.name.startswith("."):  # such as the "._" twins that macOS leaves
                    yield from _walk(child, visited)


def _kind(path: Path) -> str | None:
    """Return the kind of data that a file or folder is, or None if it is none itself."""
    if is_recording(path):
        return "recordings"
    if path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES:
        return "sheets" if path.name.startswith("sheet") else "photos"
    if not path.is_dir():
        return None
    if is_ubc(path):
        return "UBC"
    if is_hpatches(path):
        return "HPatches"
    return "posed views" if (path / PROJECTIONS).is_file() else None
