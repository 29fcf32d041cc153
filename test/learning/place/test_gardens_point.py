import numpy as np
import pytest

from benchmarks.place import Trial

from programs import shared


@pytest.mark.acceptance
def test_night_is_matched_to_day_after_central_or_federated_training():
    trial = Trial(shared("data/gardens_point"))
    start = trial.score(trial.central(0, steps=0)).recall_at_1
    central, federated = (
        np.mean([scores.recall_at_1 for scores in trial.by_seed(make)])
        for make in (trial.central, trial.federated)
    )
    print(f"Recall@1: start {start:.3f}, central {central:.3f}, federated {federated:.3f}")
    assert central >= 0.85
    assert federated >= central - 0.03
    assert min(central, federated) > start
