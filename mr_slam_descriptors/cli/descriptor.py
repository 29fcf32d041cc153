"""The commands under `mr-slam descriptor`. Only `evaluate` works without the extra `train`."""

import json
from argparse import Namespace

from mr_slam_descriptors.cli.preconditions import check_calibration_used, check_out, require_extra
from mr_slam_descriptors.learning.descriptor.names import TEACHER_BITS
from mr_slam_descriptors.learning.descriptor.scoring import score
from mr_slam_descriptors.learning.descriptor.sources.folders import (
    find_sources,
    read_evaluation_pairs,
)
from mr_slam_descriptors.protocol.records import DESCRIPTOR_BITS
from mr_slam_descriptors.robot.descriptors.student import Student
from mr_slam_descriptors.runtime.process import load


def evaluate(arguments: Namespace) -> int:
    """Print a model's FPR95 on each of the given sets."""
    model = Student(arguments.model, (DESCRIPTOR_BITS, TEACHER_BITS))
    if arguments.calibration:
        sources = find_sources(arguments.sets)
        check_calibration_used(arguments.calibration, [path for _, path in sources])
    scores = {}
    for path in arguments.sets:
        evaluation = read_evaluation_pairs(path, arguments.calibration)
        fpr95 = round(score(model.describe, evaluation), 2)
        scores[str(path)] = fpr95
        if not arguments.json:
            pairs = f"{evaluation.matching.sum():,} matching pairs of {len(evaluation.pairs):,}"
            print(f"{path}: FPR95 {fpr95:.2f}% ({pairs})", flush=True)
    if arguments.json:
        print(json.dumps({"fpr95_percent": scores}))
    return 0


def with_torch(arguments: Namespace) -> int:
    """Check that PyTorch is installed and --out is free, then run a command of `cli.training`."""
    require_extra("train", ("torch", "onnx", "onnxscript"))
    check_out(arguments.out, arguments.overwrite or getattr(arguments, "resume", False))
    return getattr(load("cli.training"), arguments.command)(arguments)
