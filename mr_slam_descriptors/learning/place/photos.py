"""Images with the places that they show."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.numerics.tables import Table

KEPT_SIZE = (192, 192)  # width, height; crops are cut from this
MAX_IMAGES = 5_000  # of one source, as they and their features are held in memory


@dataclass(frozen=True)
class Photos(Table):
    """A table of images, with a row for each."""

    pixels: np.ndarray  # (N, 192, 192, 3) uint8 RGB
    digests: np.ndarray  # (N,) uint64, of the pixels
    labels: np.ndarray  # (N,) str: the class. Images of one class have one position
    observations: np.ndarray  # (N,) str: equal for images that make one query together
    positions: np.ndarray  # (N, D)

    @classmethod
    def of(
        cls,
        images: Iterable[np.ndarray],
        labels: Sequence[str],
        observations: Sequence[str],
        positions: np.ndarray,
    ) -> "Photos":
        """Build the table from RGB images of any size, holding only one at full size at a time."""
        pixels = np.empty((len(labels), *KEPT_SIZE[::-1], 3), np.uint8)
        for kept, image in zip(pixels, images, strict=True):
            kept[:] = np.asarray(Image.fromarray(image).resize(KEPT_SIZE, Image.Resampling.BICUBIC))
        hashes = b"".join(hashlib.sha256(each.data).digest()[:8] for each in pixels)
        digests = np.frombuffer(hashes, "<u8")
        return cls(pixels, digests, np.array(labels), np.array(observations), positions)


@dataclass(frozen=True)
class Kind:
    """A kind of data set, which decides what its images' positions mean."""

    name: str
    radius: float  # within which two images show one place, unless the user gives another


@dataclass(frozen=True)
class Domains:
    """The images of the two streams, with positions in one frame."""

    reference: Photos
    queries: Photos
    kind: Kind

    def radius(self, given: float | None) -> float:
        """Return the radius of a place: the given one, or else the default for this kind."""
        # Classes have no distance between them: two images are of one class or they are not.
        if given is None or self.kind.radius == 0:
            return self.kind.radius
        return given


def check_count(count: int, source: Path) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{source}: has {count:,} images, but the limit is {MAX_IMAGES:,}")
