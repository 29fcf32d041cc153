import numpy as np
import pytest

from benchmarks.place import Experiment

from programs import shared


@pytest.mark.acceptance
def test_night_is_matched_to_day_after_central_or_federated_training():
    experiment = Experiment(shared("data/gardens_point"))
    start = experiment.score(experiment.central(0, steps=0)).recall_at_1
    central, federated = (
        np.mean([scores.recall_at_1 for scores in experiment.by_seed(make)])
        for make in (experiment.central, experiment.federated)
    )
    print(f"Recall@1: start {start:.3f}, central {central:.3f}, federated {federated:.3f}")
    assert central >= 0.85
    assert federated >= central - 0.03
    assert min(central, federated) > start
