"""`mr-slam place train` and `export`."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from mr_slam_descriptors.cli.progress import progress_bar
from mr_slam_descriptors.cli.replacing import replacing
from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.export import export_onnx
from mr_slam_descriptors.learning.place.features import Features
from mr_slam_descriptors.learning.place.learner import Learner
from mr_slam_descriptors.learning.place.model_file import load_model, pretrained, save_model
from mr_slam_descriptors.learning.place.network import PlaceModel, Stream
from mr_slam_descriptors.learning.place.options import Training
from mr_slam_descriptors.learning.place.photos import Domains
from mr_slam_descriptors.learning.place.sources.naming import read_domains

_REPORT_STEPS = 25


def train(arguments: Namespace) -> int:
    learner, losses = learner_from(arguments), []
    with progress_bar("Training", arguments.steps) as show:
        for step in range(1, arguments.steps + 1):
            losses.append(learner.step())
            show(step)
            if step % _REPORT_STEPS == 0:
                loss = np.mean(losses[-_REPORT_STEPS:])
                print(f"Step {step} of {arguments.steps}: loss {loss:.3f}", flush=True)
    return finish(learner.model, arguments.out)


def export(arguments: Namespace) -> int:
    if arguments.model.resolve() == arguments.out.resolve():
        raise InputError(f"{arguments.model}: is both read and written; give --out another name")
    model = load_model(arguments.model)
    with replacing(arguments.out) as partial:
        export_onnx(model, Stream[arguments.stream.upper()], partial)
    print(f"The {arguments.stream} stream is in {arguments.out}")
    return 0


def learner_from(arguments: Namespace) -> Learner:
    domains, model = domains_from(arguments), start_from(arguments)
    (training,) = trainings_from(arguments)
    return Learner(model, domains, training, Features(model.encoder))


def domains_from(arguments: Namespace) -> Domains:
    domains = read_domains(arguments.reference, arguments.queries, arguments.calibration)
    counts = f"{len(domains.reference):,} reference images and {len(domains.queries):,} queries"
    print(f"{counts}, from {domains.kind.name}", flush=True)
    return domains


def start_from(arguments: Namespace) -> PlaceModel:
    return PlaceModel(pretrained(arguments.backbone, arguments.colour), arguments.whole)


def trainings_from(arguments: Namespace) -> list[Training]:
    shared = arguments.seed, arguments.radius, arguments.per_class
    return [Training(*shared, augmentation) for augmentation in arguments.augmentation]


def finish(model: PlaceModel, out: Path) -> int:
    save_model(model, out)
    print(f"The model is in {out}")
    return 0
