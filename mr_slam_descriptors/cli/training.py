"""The commands `mr-slam descriptor train`, `distill` and `export`."""

import hashlib
import time
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from torch import Tensor

from mr_slam_descriptors.cli.preconditions import check_calibration_used, check_not_overwritten
from mr_slam_descriptors.cli.progress import progress_bar
from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.learning.descriptor.batches import PAIRS, Batches
from mr_slam_descriptors.learning.descriptor.checkpoint import Checkpoint, Plan
from mr_slam_descriptors.learning.descriptor.export import export_onnx
from mr_slam_descriptors.learning.descriptor.fitting import fit, run_teacher
from mr_slam_descriptors.learning.descriptor.recipes import RECIPES
from mr_slam_descriptors.learning.descriptor.sources.folders import find_sources, read_sources
from mr_slam_descriptors.runtime.process import INTERRUPTED, stop_requests

_SAVE_PERIOD_S = 30.0  # the most training that a crash can lose, against the time spent on saving


def train(arguments: Namespace) -> int:
    """Train a teacher, or a student without a teacher."""
    batches = _read_data(arguments)
    checkpoint = _start_or_resume(
        arguments, arguments.recipe, arguments.network, batches, teacher=""
    )
    return _train_and_save(checkpoint, batches, None, arguments)


def distill(arguments: Namespace) -> int:
    """Train a student on a teacher's outputs, by the teacher's recipe."""
    teacher = _read_checkpoint(arguments.teacher, arguments.out)
    if teacher.plan.role != "teacher":
        raise InputError(f"{arguments.teacher}: is a student; expected a teacher")
    batches = _read_data(arguments)
    weights = _checksum(each.cpu().numpy() for each in teacher.network.state_dict().values())
    checkpoint = _start_or_resume(arguments, teacher.plan.recipe, "student", batches, weights)
    with progress_bar("Running the teacher", len(batches.patches.patches)) as show:
        teacher_outputs = run_teacher(teacher, batches.patches.patches, show)
    return _train_and_save(checkpoint, batches, teacher_outputs, arguments)


def export(arguments: Namespace) -> int:
    """Export a finished checkpoint as ONNX."""
    network = _read_checkpoint(arguments.checkpoint, arguments.out).network
    export_onnx(network, arguments.out)
    print(f"The model is in {arguments.out}")
    return 0


def _read_checkpoint(path: Path, out: Path) -> Checkpoint:
    check_not_overwritten(path, out)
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


def _start_or_resume(
    arguments: Namespace, recipe: str, role: str, batches: Batches, teacher: str
) -> Checkpoint:
    steps = arguments.steps or RECIPES[recipe].steps[role]
    data = _checksum([batches.patches.patches, batches.patches.views])
    plan = Plan(recipe, role, steps, arguments.seed, data, teacher)
    if arguments.resume and (path := _working_file(arguments)).exists():
        return Checkpoint.resumed(path, plan)
    return Checkpoint(plan)


def _working_file(arguments: Namespace) -> Path:
    """Return the file in which training saves its progress.

    That is --out itself, unless it holds a checkpoint that is being overwritten. Such a checkpoint
    stays until the last step, and progress goes to `<out>.unfinished`.
    """
    out = arguments.out
    unfinished = out.with_name(f"{out.name}.unfinished")
    overwriting = out.exists() and not arguments.resume
    return unfinished if overwriting or unfinished.exists() else out


def _train_and_save(
    checkpoint: Checkpoint, batches: Batches, teacher_outputs: Tensor | None, arguments: Namespace
) -> int:
    """Train to the last step or to a stop request, saving on the way. Return the exit status."""
    out = _working_file(arguments)
    steps, losses, next_save_s = checkpoint.plan.steps, [], time.monotonic() + _SAVE_PERIOD_S
    with stop_requests() as stop, progress_bar("Training", steps) as show:
        role, device = checkpoint.plan.role, checkpoint.device
        print(f"Training the {role} on the {device} device from step {checkpoint.step}", flush=True)
        for loss in fit(checkpoint, batches, teacher_outputs):
            losses.append(loss)
            show(checkpoint.step)
            if time.monotonic() > next_save_s or stop.is_set() or checkpoint.step == steps:
                checkpoint.save(out)
                print(f"Step {checkpoint.step} of {steps}: loss {np.mean(losses):.3f}", flush=True)
                losses, next_save_s = [], time.monotonic() + _SAVE_PERIOD_S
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
