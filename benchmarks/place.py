"""Scores the place model on Gardens Point, with night queries against a day reference.

Models are trained on places 0 to 99, and tested on the rest.

python -m benchmarks.place GARDENS_POINT [--tables central federated whole]
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tables import print_table
from mr_slam_descriptors.learning.place import options
from mr_slam_descriptors.learning.place.codes import code_similarities
from mr_slam_descriptors.learning.place.features import FeatureCache
from mr_slam_descriptors.learning.place.federation.simulation import clients_for, simulate
from mr_slam_descriptors.learning.place.federation.splits import split
from mr_slam_descriptors.learning.place.learner import Learner
from mr_slam_descriptors.learning.place.model_file import pretrained
from mr_slam_descriptors.learning.place.network import PlaceModel
from mr_slam_descriptors.learning.place.options import Cropping, Federation, Training
from mr_slam_descriptors.learning.place.photos import Domains, Photos
from mr_slam_descriptors.learning.place.retrieval import EnsembleMember, probabilities
from mr_slam_descriptors.learning.place.scoring import Scores, right_answers, score
from mr_slam_descriptors.learning.place.sources.naming import read_domains

SEEDS = (0, 1, 2)

_FIRST_TEST_PLACE = 100
_TOLERANCE = 2  # frames along the route by which a right answer may be off
_WHOLE_STEPS = 50  # half the default, as each takes seconds

Rows = Iterator[tuple[str, list[Scores]]]


class Experiment:
    """Trains and scores models on one division of the data into training and test places.

    All frozen models share one feature cache, which changes no result.
    """

    def __init__(self, folder: Path) -> None:
        both = read_domains(str(folder / "day_left"), str(folder / "night_right"))
        self._training = _places_between(both, 0, _FIRST_TEST_PLACE)
        self._test = _places_between(both, _FIRST_TEST_PLACE, np.inf)
        self._right = right_answers(self._test, _TOLERANCE)
        self._encoder = pretrained(options.BACKBONE)
        self._features = FeatureCache(self._encoder)

    def central(self, seed: int, steps: int = options.STEPS, whole: bool = False) -> EnsembleMember:
        model = PlaceModel(pretrained(options.BACKBONE) if whole else self._encoder, whole)
        learner = Learner(model, self._training, Training(seed), self._features)
        for _ in range(steps):
            learner.step()
        return EnsembleMember(model, FeatureCache(model.encoder) if whole else self._features)

    def federated(
        self,
        seed: int,
        how: str = "proximity",
        federation: Federation = Federation(),  # noqa: B008
        sites: int = 1,
        augmentations: Sequence[str] = (Training.augmentation,),
    ) -> EnsembleMember:
        model = PlaceModel(self._encoder)
        partitions = split(self._training, how, federation.clients, seed, self._features)
        trainings = [Training(seed, augmentation=each) for each in augmentations]
        clients = clients_for(model, partitions, trainings, sites, self._features)
        simulate(model, clients, federation, partial(print, file=sys.stderr))
        return EnsembleMember(model, self._features)

    def score(self, *members: EnsembleMember, cropping: Cropping = Cropping()) -> Scores:  # noqa: B008
        test = self._test
        return score(probabilities(members, test.reference, test.queries, cropping), self._right)

    def score_codes(self, member: EnsembleMember) -> Scores:
        return score(
            code_similarities(member, self._test.reference, self._test.queries), self._right
        )

    def by_seed(self, make: Callable[[int], EnsembleMember]) -> list[Scores]:
        return [self.score(make(seed)) for seed in SEEDS]


def central(experiment: Experiment) -> Rows:
    start, members = experiment.central(0, steps=0), [experiment.central(seed) for seed in SEEDS]
    yield "Untrained start", [experiment.score(start)]
    yield "Defaults", [experiment.score(member) for member in members]
    yield "Ensemble of the three", [experiment.score(*members)]
    for crops in (("centre", "ten"), ("five", "five"), ("centre", "centre"), ("whole", "whole")):
        scores = [experiment.score(member, cropping=Cropping(*crops)) for member in members]
        yield "`--reference-crops {} --query-crops {}`".format(*crops), scores
    yield "`--codes`", [experiment.score_codes(member) for member in members]
    yield "`--codes`, untrained start", [experiment.score_codes(start)]


def federated(experiment: Experiment) -> Rows:
    def vary(**changes: Any) -> list[Scores]:
        return experiment.by_seed(partial(experiment.federated, **changes))

    yield "Defaults: proximity, FedAvg", vary()
    for how in options.SPLITS[1:]:
        yield f"`--split {how}`", vary(how=how)
    for name in options.OPTIMISERS[1:]:
        yield f"`--optimiser {name}`", vary(federation=Federation(optimiser=name))
    yield "`--local-epochs 3`", vary(federation=Federation(local_epochs=3))
    yield "`--sites 2 --site-rounds 4`", vary(sites=2, federation=Federation(site_rounds=4))
    mixed = options.AUGMENTATIONS
    yield f"`--augmentation {' '.join(mixed)}`", vary(augmentations=mixed)


def whole(experiment: Experiment) -> Rows:
    for flag, trains_backbone in (("", False), (" --whole", True)):
        make = partial(experiment.central, steps=_WHOLE_STEPS, whole=trains_backbone)
        yield f"`--steps {_WHOLE_STEPS}{flag}`", experiment.by_seed(make)


def _places_between(domains: Domains, start: float, end: float) -> Domains:
    """Keep the images whose number along the route is at least `start`, and less than `end`."""

    def part(photos: Photos) -> Photos:
        numbers = photos.positions[:, 0]
        return photos.subset((start <= numbers) & (numbers < end))

    return Domains(part(domains.reference), part(domains.queries), domains.kind)


def _cells(label: str, scores: list[Scores]) -> list[str]:
    table = np.array([(each.recall_at_1, each.recall_at_5, each.mrr) for each in scores])
    first, fifth, mrr = (f"{mean:.3f}" for mean in table.mean(axis=0))
    seeds = ", ".join(f"{recall:.2f}" for recall in table[:, 0])
    return [label, f"{first} ({seeds})" if len(scores) > 1 else first, fifth, mrr]


def main() -> None:
    tables = {each.__name__: each for each in (central, federated, whole)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="GARDENS_POINT")
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    arguments = parser.parse_args()
    experiment = Experiment(arguments.folder)
    for name in arguments.tables:
        headings = [name.capitalize(), "Recall@1 (each seed)", "Recall@5", "MRR"]
        print_table(headings, (_cells(*row) for row in tables[name](experiment)))


if __name__ == "__main__":
    main()
