"""Measures what distillation gains, by the FPR95 of a teacher and of students with and without it.

    python -m benchmarks.descriptor_ablation DATA SET... --work DIR

Models are kept in DIR, so a second call goes on where the first stopped.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.runs import MR_SLAM
from benchmarks.tables import print_table
from mr_slam_descriptors.learning.descriptor.names import RECIPES
from mr_slam_descriptors.learning.descriptor.scoring import score
from mr_slam_descriptors.learning.descriptor.sources.folders import read_evaluation_pairs
from mr_slam_descriptors.robot.descriptors.student import Student


def descriptor(*arguments: object) -> None:
    command = [*MR_SLAM, "descriptor", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr)


def model(options: argparse.Namespace, name: str, seed: int) -> Path:
    """Return the ONNX file of one network and seed, training it first if that is not done yet."""
    checkpoint, train = options.work / f"{name}{seed}.pt", ["train", "--recipe", options.recipe]
    commands: dict[str, list[object]] = {
        "teacher": train,
        "alone": [*train, "--network", "student"],
        "distilled": ["distill", options.work / f"teacher{seed}.pt"],
    }
    command = commands[name]
    if options.steps:
        command += ["--steps", options.steps]
    if not (exported := checkpoint.with_suffix(".onnx")).exists():
        descriptor(*command, options.data, "--out", checkpoint, "--seed", seed, "--resume")
        descriptor("export", checkpoint, "--out", exported)
    return exported


def rows(options: argparse.Namespace) -> Iterator[list[object]]:
    evaluations = [read_evaluation_pairs(path) for path in options.sets]
    for name, label, bits in (
        ("teacher", "Teacher", 128),
        ("alone", "Student alone", 64),
        ("distilled", "Student, distilled", 64),
    ):
        models = [Student(model(options, name, seed), [bits]) for seed in range(options.seeds)]
        scores = np.array(
            [[score(each.describe, evaluation) for each in models] for evaluation in evaluations]
        )
        cells = [f"{row.mean():.2f} ({', '.join(f'{x:.2f}' for x in row)})" for row in scores]
        yield [label, bits, *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("sets", nargs="+", type=Path, metavar="SET")
    parser.add_argument("--work", type=Path, required=True, metavar="DIR")
    parser.add_argument("--recipe", choices=RECIPES, default="shipped")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, help="for every network; default: the recipe's")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    headings = [f"`{path.name}`: mean (each seed)" for path in options.sets]
    print_table(["Network", "Bits", *headings], list(rows(options)))


if __name__ == "__main__":
    main()
