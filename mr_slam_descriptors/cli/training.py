"""`mr-slam descriptor train`, `distill` and `export`."""

import hashlib
import time
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from torch import Tensor

from mr_slam_descriptors.cli.preconditions import check_calibration_used
from mr_slam_descriptors.cli.progress import progress_bar
from mr_slam_descriptors.cli.replacing import replacing
from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.learning.descriptor.batches import PAIRS, Batches
from mr_slam_descriptors.learning.descriptor.checkpoint import Checkpoint, Plan
from mr_slam_descriptors.learning.descriptor.export import export_onnx
from mr_slam_descriptors.learning.descriptor.fitting import consult, fit
from mr_slam_descriptors.learning.descriptor.recipes import RECIPES
from mr_slam_descriptors.learning.descriptor.sources.folders import find_sources, read_sources
from mr_slam_descriptors.runtime.process import INTERRUPTED, stop_requests

_SAVE_PERIOD_S = 30.0


def train(arguments: Namespace) -> int:
    batches = _read_data(arguments)
    learner = _begin(arguments, arguments.recipe, arguments.network, batches, teacher="")
    return _learn(learner, batches, None, arguments)


def distill(arguments: Namespace) -> int:
    teacher = _read_checkpoint(arguments.teacher, arguments.out)
    if teacher.plan.role != "teacher":
        raise InputError(f"{arguments.teacher}: is a student; expected a teacher")
    batches = _read_data(arguments)
    weights = _checksum(each.cpu().numpy() for each in teacher.network.state_dict().values())
    learner = _begin(arguments, teacher.plan.recipe, "student", batches, weights)
    with progress_bar("Asking the teacher", len(batches.patches.patches)) as show:
        lessons = consult(teacher, batches.patches.patches, show)
    return _learn(learner, batches, lessons, arguments)


def export(arguments: Namespace) -> int:
    network = _read_checkpoint(arguments.checkpoint, arguments.out).network
    with replacing(arguments.out) as partial:
        export_onnx(network, partial)
    print(f"The model is in {arguments.out}")
    return 0


def _read_checkpoint(path: Path, out: Path) -> Checkpoint:
    if path.resolve() == out.resolve():
        raise InputError(f"{path}: is both read and written; give --out another name")
    return Checkpoint.finished(path)


def _read_data(arguments: Namespace) -> Batches:
    sources = find_sources(arguments.data)
    check_calibration_used(arguments.calibration, [path for _, path in sources])
    with progress_bar("Cutting patches", len(sources)) as show:
        kinds = read_sources(sources, arguments.seed, arguments.calibration, show)
    for name, kind in kinds.items():
        print(f"From {name}: {len(kind.patches):,} patches of {len(kind.views):,} points")
    if (points := sum(len(kind.views) for kind in kinds.values())) < PAIRS:
        raise InputError(f"the data shows {points} points, but a batch takes {PAIRS}; add more")
    return Batches(kinds.values(), arguments.seed)


def _begin(
    arguments: Namespace, recipe: str, role: str, batches: Batches, teacher: str
) -> Checkpoint:
    steps = arguments.steps or RECIPES[recipe].steps[role]
    data = _checksum([batches.patches.patches, batches.patches.views])
    plan = Plan(recipe, role, steps, arguments.seed, data, teacher)
    if arguments.resume and (path := _working_file(arguments)).exists():
        return Checkpoint.resumed(path, plan)
    return Checkpoint(plan)


def _working_file(arguments: Namespace) -> Path:
    """Return where training saves. A checkpoint that it overwrites stays until the last step."""
    out = arguments.out
    unfinished = out.with_name(f"{out.name}.unfinished")
    return unfinished if unfinished.exists() or (out.exists() and not arguments.resume) else out


def _learn(
    learner: Checkpoint, batches: Batches, lessons: Tensor | None, arguments: Namespace
) -> int:
    out = _working_file(arguments)
    steps, losses, save_s = learner.plan.steps, [], time.monotonic() + _SAVE_PERIOD_S
    with stop_requests() as stop, progress_bar("Training", steps) as show:
        role, device = learner.plan.role, learner.device
        print(f"Training the {role} on the {device} device from step {learner.step}", flush=True)
        for loss in fit(learner, batches, lessons):
            losses.append(loss)
            show(learner.step)
            if time.monotonic() > save_s or stop.is_set() or learner.step == steps:
                learner.save(out)
                print(f"Step {learner.step} of {steps}: loss {np.mean(losses):.3f}", flush=True)
                losses, save_s = [], time.monotonic() + _SAVE_PERIOD_S
                if stop.is_set():
                    print(f"Stopped. To go on from {out}, repeat the command with --resume")
                    return INTERRUPTED
    with as_input_error(arguments.out):
        out.replace(arguments.out)
    print(f"The {role} is in {arguments.out}")
    return 0


def _checksum(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:12]
