"""The commands `mr-slam place train` and `export`, and what the federated ones share with them."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from mr_slam_descriptors.cli.preconditions import check_not_overwritten
from mr_slam_descriptors.cli.progress import progress_bar
from mr_slam_descriptors.learning.place.export import export_onnx
from mr_slam_descriptors.learning.place.features import FeatureCache
from mr_slam_descriptors.learning.place.learner import Learner
from mr_slam_descriptors.learning.place.model_file import load_model, pretrained, save_model
from mr_slam_descriptors.learning.place.network import PlaceModel, Stream
from mr_slam_descriptors.learning.place.options import Training
from mr_slam_descriptors.learning.place.photos import Domains
from mr_slam_descriptors.learning.place.sources.naming import read_domains

_REPORT_STEPS = 25  # between the lines that print the mean loss


def train(arguments: Namespace) -> int:
    """Train a place model on all the images, and save it."""
    learner, losses = learner_from(arguments), []
    with progress_bar("Training", arguments.steps) as show:
        for step in range(1, arguments.steps + 1):
            losses.append(learner.step())
            show(step)
            if step % _REPORT_STEPS == 0:
                loss = np.mean(losses[-_REPORT_STEPS:])
                print(f"Step {step} of {arguments.steps}: loss {loss:.3f}", flush=True)
    return save_and_report(learner.model, arguments.out)


def export(arguments: Namespace) -> int:
    """Export one stream of a trained model as ONNX."""
    check_not_overwritten(arguments.model, arguments.out)
    export_onnx(load_model(arguments.model), Stream[arguments.stream.upper()], arguments.out)
    print(f"The {arguments.stream} stream is in {arguments.out}")
    return 0


def learner_from(arguments: Namespace) -> Learner:
    domains, model = domains_from(arguments), starting_model_from(arguments)
    (training,) = trainings_from(arguments)
    return Learner(model, domains, training, FeatureCache(model.encoder))


def domains_from(arguments: Namespace) -> Domains:
    """Read the reference and the queries, and print how many images they have."""
    domains = read_domains(arguments.reference, arguments.queries, arguments.calibration)
    counts = f"{len(domains.reference):,} reference images and {len(domains.queries):,} queries"
    print(f"{counts}, from {domains.kind.name}", flush=True)
    return domains


def starting_model_from(arguments: Namespace) -> PlaceModel:
    return PlaceModel(pretrained(arguments.backbone, arguments.colour), arguments.whole)


def trainings_from(arguments: Namespace) -> list[Training]:
    """Return the training options once for each value of --augmentation."""
    return [
        Training(arguments.seed, arguments.radius, arguments.per_class, augmentation)
        for augmentation in arguments.augmentation
    ]


def save_and_report(model: PlaceModel, out: Path) -> int:
    save_model(model, out)
    print(f"The model is in {out}")
    return 0
