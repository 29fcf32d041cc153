"""Compares the student's FPR95, size and speed with classical descriptors and larger networks.

    python -m benchmarks.descriptor_peers SET...

BRIEF, BinBoost and TEBLID need opencv-contrib-python-headless. Times are for 500 descriptors on
one thread: a network's from patches, and a classical one's from points in a 752x480 image.
"""

import argparse
import tempfile
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.tables import print_table
from mr_slam_descriptors.learning.descriptor import networks
from mr_slam_descriptors.learning.descriptor.export import export_onnx
from mr_slam_descriptors.learning.descriptor.scoring import fpr95_percent, hamming_distances, score
from mr_slam_descriptors.learning.descriptor.sources.folders import read_evaluation_pairs
from mr_slam_descriptors.learning.descriptor.sources.patch_set import EvaluationPairs
from mr_slam_descriptors.robot.descriptors.student import Student
from mr_slam_descriptors.runtime.process import limit_library_threads
from mr_slam_descriptors.share import STUDENT

COUNT = 500
CELL_PX = 96  # of the mosaic: a patch, and a margin for descriptors that read beyond it
BINBOOST_64, BINBOOST_256 = 300, 302  # constants that OpenCV does not export to Python


@dataclass(frozen=True)
class Classical:
    """One of OpenCV's descriptors, with the patch size at which it is scored."""

    name: str
    bits: int
    extractor: cv2.Feature2D
    side_px: int  # it is given each whole patch at this size
    keypoint_size: float

    def describe_at(self, image: np.ndarray, centres: np.ndarray) -> np.ndarray:
        keypoints = [cv2.KeyPoint(x, y, self.keypoint_size, 0) for x, y in centres]
        _, values = self.extractor.compute(image, keypoints)
        assert len(values) == len(centres)
        return values

    def describe(self, patches: np.ndarray) -> np.ndarray:
        """Stack the patches into one tall image, and describe the centre of each."""
        size, margin = (self.side_px,) * 2, (CELL_PX - self.side_px) // 2
        resized = [cv2.resize(patch, size, interpolation=cv2.INTER_AREA) for patch in patches]
        cells = np.pad(resized, ((0, 0), (margin, margin), (margin, margin)), "reflect")
        centres = np.outer(np.arange(len(cells)), [0, CELL_PX]) + (CELL_PX - 1) / 2
        return self.describe_at(cells.reshape(-1, CELL_PX), centres)

    def score(self, evaluation: EvaluationPairs) -> float:
        chunks = np.array_split(evaluation.patches, len(evaluation.patches) // 200 + 1)
        values = np.concatenate([self.describe(chunk) for chunk in chunks])
        if values.dtype == np.uint8:
            return fpr95_percent(hamming_distances(values, evaluation.pairs), evaluation.matching)
        distances = np.linalg.norm(
            values[evaluation.pairs[:, 0]] - values[evaluation.pairs[:, 1]], axis=1
        )
        return fpr95_percent(distances, evaluation.matching)


def classical_descriptors() -> list[Classical]:
    extra = vars(cv2)["xfeatures2d"]  # its stubs are missing or partial
    return [
        Classical("BinBoost", 64, extra.BoostDesc_create(BINBOOST_64, True, 1.0), 64, 64),
        Classical("BRIEF", 256, extra.BriefDescriptorExtractor_create(32), 48, 48),
        Classical("ORB", 256, cv2.ORB.create(), 32, 31),
        Classical("BinBoost", 256, extra.BoostDesc_create(BINBOOST_256, True, 1.0), 64, 64),
        Classical("TEBLID", 256, extra.TEBLID_create(1.0, extra.TEBLID_SIZE_256_BITS), 64, 64),
        Classical("SIFT", 1024, cv2.SIFT.create(), 64, 64 / 6),
    ]


def median_ms(call: Callable[[], object]) -> float:
    return 1e3 * float(np.median(timeit.repeat(call, number=1, repeat=21)))


def rows(evaluations: list[EvaluationPairs], scratch: Path) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    image = rng.integers(256, size=(480, 752), dtype=np.uint8)
    centres = rng.uniform((50, 50), (700, 430), (COUNT, 2))
    patches = rng.uniform(0, 255, (COUNT, 32, 32)).astype(np.float32)
    for peer in classical_descriptors():
        scores = [f"{peer.score(evaluation):.2f}" for evaluation in evaluations]
        ms = median_ms(partial(peer.describe_at, image, centres))
        yield [peer.name, peer.bits, *scores, "", f"{ms:.1f}", ""]

    hardnet_ms = 0.0
    for name, make, bits in (
        ("HardNet's shape", networks.hardnet, 128),
        ("The paper's teacher", networks.paper_teacher, 128),
        ("The paper's student", networks.paper_student, 64),
        ("Our teacher", networks.teacher, 128),
        ("**Shipped student**", networks.student, 64),
    ):
        network, shipped = make(), make is networks.student
        export_onnx(network, scratch)
        model = Student(STUDENT if shipped else scratch, [bits])
        scores = [
            f"{score(model.describe, evaluation):.2f}" if shipped else ""
            for evaluation in evaluations
        ]
        parameters = sum(each.numel() for each in network.parameters())
        ms = median_ms(partial(model.describe, patches))
        if make is networks.hardnet:
            hardnet_ms = ms
        yield [name, bits, *scores, f"{parameters:,}", f"{ms:.1f}", f"{hardnet_ms / ms:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path, metavar="SET")
    sets = parser.parse_args().sets
    limit_library_threads()
    headings = ["Descriptor", "Bits", *(f"`{path.name}`" for path in sets), "Parameters"]
    with tempfile.TemporaryDirectory() as folder:
        table = rows([read_evaluation_pairs(path) for path in sets], Path(folder) / "model.onnx")
        print_table([*headings, f"ms per {COUNT}", "Times HardNet's speed"], table)


if __name__ == "__main__":
    main()
