"""The place model on Gardens Point, by night against day: trained on 0 to 99, tested on the rest.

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
from mr_slam_descriptors.learning.place.codes import agreements
from mr_slam_descriptors.learning.place.features import Features
from mr_slam_descriptors.learning.place.federation.simulation import clients_for, simulate
from mr_slam_descriptors.learning.place.federation.splits import split
from mr_slam_descriptors.learning.place.learner import Learner
from mr_slam_descriptors.learning.place.model_file import pretrained
from mr_slam_descriptors.learning.place.network import PlaceModel
from mr_slam_descriptors.learning.place.options import Cropping, Federation, Training
from mr_slam_descriptors.learning.place.photos import Domains
from mr_slam_descriptors.learning.place.retrieval import RobotRecord, probabilities
from mr_slam_descriptors.learning.place.scoring import Scores, right_answers, score
from mr_slam_descriptors.learning.place.sources.naming import read_domains

SEEDS = (0, 1, 2)

_FIRST_TEST_PLACE = 100
_TOLERANCE = 2
_WHOLE_STEPS = 50  # half the default, as each takes seconds

Rows = Iterator[tuple[str, list[Scores]]]


class Trial:
    """All frozen models share one encoder's features, which changes no result."""

    def __init__(self, folder: Path) -> None:
        both = read_domains(str(folder / "day_left"), str(folder / "night_right"))
        self._training, self._test = (_part(both, side) for side in (np.less, np.greater_equal))
        self._right = right_answers(self._test, _TOLERANCE)
        self._encoder = pretrained(options.BACKBONE)
        self._features = Features(self._encoder)

    def central(self, seed: int, steps: int = options.STEPS, whole: bool = False) -> RobotRecord:
        model = PlaceModel(pretrained(options.BACKBONE) if whole else self._encoder, whole)
        learner = Learner(model, self._training, Training(seed), self._features)
        for _ in range(steps):
            learner.step()
        return RobotRecord(model, Features(model.encoder) if whole else self._features)

    def federated(
        self,
        seed: int,
        how: str = "proximity",
        federation: Federation = Federation(),  # noqa: B008
        sites: int = 1,
        augmentations: Sequence[str] = (Training.augmentation,),
    ) -> RobotRecord:
        model = PlaceModel(self._encoder)
        shares = split(self._training, how, federation.clients, seed, self._features)
        trainings = [Training(seed, augmentation=each) for each in augmentations]
        clients = clients_for(model, shares, trainings, sites, self._features)
        simulate(model, clients, federation, partial(print, file=sys.stderr))
        return RobotRecord(model, self._features)

    def score(self, *members: RobotRecord, cropping: Cropping = Cropping()) -> Scores:  # noqa: B008
        test = self._test
        return score(probabilities(members, test.reference, test.queries, cropping), self._right)

    def score_codes(self, member: RobotRecord) -> Scores:
        return score(agreements(member, self._test.reference, self._test.queries), self._right)

    def by_seed(self, make: Callable[[int], RobotRecord]) -> list[Scores]:
        return [self.score(make(seed)) for seed in SEEDS]


def central(trial: Trial) -> Rows:
    start, members = trial.central(0, steps=0), [trial.central(seed) for seed in SEEDS]
    yield "Untrained start", [trial.score(start)]
    yield "Defaults", [trial.score(member) for member in members]
    yield "Ensemble of the three", [trial.score(*members)]
    for crops in (("centre", "ten"), ("five", "five"), ("centre", "centre"), ("whole", "whole")):
        scores = [trial.score(member, cropping=Cropping(*crops)) for member in members]
        yield "`--reference-crops {} --query-crops {}`".format(*crops), scores
    yield "`--codes`", [trial.score_codes(member) for member in members]
    yield "`--codes`, untrained start", [trial.score_codes(start)]


def federated(trial: Trial) -> Rows:
    def vary(**changes: Any) -> list[Scores]:
        return trial.by_seed(partial(trial.federated, **changes))

    yield "Defaults: proximity, FedAvg", vary()
    for how in options.SPLITS[1:]:
        yield f"`--split {how}`", vary(how=how)
    for name in options.OPTIMISERS[1:]:
        yield f"`--optimiser {name}`", vary(federation=Federation(optimiser=name))
    yield "`--local-epochs 3`", vary(federation=Federation(local_epochs=3))
    yield "`--sites 2 --site-rounds 4`", vary(sites=2, federation=Federation(site_rounds=4))
    mixed = options.AUGMENTATIONS
    yield f"`--augmentation {' '.join(mixed)}`", vary(augmentations=mixed)


def whole(trial: Trial) -> Rows:
    for flag in ("", " --whole"):
        make = partial(trial.central, steps=_WHOLE_STEPS, whole=bool(flag))
        yield f"`--steps {_WHOLE_STEPS}{flag}`", trial.by_seed(make)


def _part(domains: Domains, side: np.ufunc) -> Domains:
    reference, queries = (
        photos.subset(side(photos.positions[:, 0], _FIRST_TEST_PLACE))
        for photos in (domains.reference, domains.queries)
    )
    return Domains(reference, queries, domains.kind)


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
    trial = Trial(arguments.folder)
    for name in arguments.tables:
        headings = [name.capitalize(), "Recall@1 (each seed)", "Recall@5", "MRR"]
        print_table(headings, (_cells(*row) for row in tables[name](trial)))


if __name__ == "__main__":
    main()
