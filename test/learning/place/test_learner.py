from dataclasses import replace

import numpy as np
import pytest
import torch

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place import learner as learning
from mr_slam_descriptors.learning.place.crops import fixed_views, random_view
from mr_slam_descriptors.learning.place.features import FeatureCache
from mr_slam_descriptors.learning.place.learner import PLACES, Learner
from mr_slam_descriptors.learning.place.model_file import pretrained
from mr_slam_descriptors.learning.place.network import PlaceModel, Stream, fingerprint
from mr_slam_descriptors.learning.place.options import AUGMENTATIONS, Training
from mr_slam_descriptors.learning.place.triplets import MARGIN, Pairs, triplet_loss


def trained(model, domains, steps, **training):
    learner = Learner(model, domains, Training(**training), FeatureCache(model.encoder))
    for _ in range(steps):
        learner.step()
    return model


def test_the_loss_takes_the_closest_positive_and_the_five_hardest_negatives():
    apart = torch.tensor([[0.9, 0.7, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75]])
    near = torch.tensor([[True, True] + [False] * 6])
    assert triplet_loss(apart, Pairs(near, ~near)).item() == pytest.approx(0.7 - 0.5 + MARGIN)


def test_an_image_is_not_its_own_positive(domains):
    photos = domains.reference
    pairs, numbers = Pairs.within(2, photos, photos), photos.positions[:, 0]
    row = list(numbers).index(10)
    assert sorted(numbers[pairs.positive[row]]) == [8, 9, 11, 12]
    assert pairs.negative[row].sum() == len(photos) - 5


def test_a_batch_is_balanced_and_holds_the_hardest_negatives_of_all(model, domains, monkeypatch):
    batches, within = [], Pairs.within
    learner = Learner(
        model,
        domains,
        Training(per_class=3, radius=0, augmentation="none"),
        FeatureCache(model.encoder),
    )
    monkeypatch.setattr(
        learning.Pairs, "within", lambda *given: batches.append(given[1:]) or within(*given)
    )
    encode = FeatureCache(model.encoder).fixed
    known = model.head(encode(domains.reference, "whole")[:, 0], Stream.REFERENCE).detach()
    asked = model.head(encode(domains.queries, "whole")[:, 0], Stream.QUERY).detach()
    learner.step()
    queries, reference = batches[-1]
    places, counts = np.unique(queries.labels, return_counts=True)
    assert counts.tolist() == [3] * PLACES
    assert [np.sum(reference.labels == each) for each in places] == [3] * PLACES
    similarities = (asked @ known.T).fill_diagonal_(-1)[np.isin(domains.queries.labels, places)]
    hardest = set(domains.reference.labels[similarities.argmax(dim=1)])
    assert hardest - set(places)
    assert set(reference.labels) == hardest | set(places)


def test_a_seed_repeats_a_model(backbone, domains):
    models = [trained(PlaceModel(pretrained(backbone)), domains, 2, seed=s) for s in (1, 1, 2)]
    first, again, other = map(fingerprint, models)
    assert first == again != other


def test_the_backbone_learns_only_if_whole_and_then_more_slowly_than_the_head(backbone, domains):
    start = pretrained(backbone)
    frozen, whole = (
        trained(PlaceModel(pretrained(backbone), w), domains, 1) for w in (False, True)
    )
    assert fingerprint(frozen.encoder) == fingerprint(start)
    pairs = zip(whole.encoder.parameters(), start.parameters(), strict=True)
    moved = max((after - before).abs().max() for after, before in pairs)
    assert 0 < moved < whole.head.centres.abs().max() / 2


def test_one_set_of_images_can_serve_both_streams(model, domains):
    trained(model, replace(domains, queries=domains.reference), 2)
    assert all(np.isfinite(each).all() and each.any() for each in model.weights())


def test_images_with_no_place_in_common_cannot_be_learnt(model, domains):
    elsewhere = replace(domains.queries, positions=domains.queries.positions + 100)
    with pytest.raises(InputError, match="check that they cover the same places"):
        trained(model, replace(domains, queries=elsewhere), 0)


def test_ten_crops_are_the_centre_the_corners_and_their_mirror_images():
    across, down = np.meshgrid(np.arange(192), np.arange(192))
    views = np.array(fixed_views(np.dstack([across, down, down]).astype(np.uint8), "ten"))
    spots = np.array([(4.8, 4.8), (0, 0), (9.6, 0), (0, 9.6), (9.6, 9.6)])
    assert views[:5, 0, 0, :2] == pytest.approx(spots, abs=1)
    assert views[:5, -1, -1, :2] == pytest.approx(spots + 0.95 * 192 - 1, abs=1)
    assert np.array_equal(views[5:], views[:5, :, ::-1])


@pytest.mark.parametrize("augmentation", AUGMENTATIONS)
def test_an_augmentation_changes_what_it_names(augmentation):
    image, rng = np.zeros((192, 192, 3), np.uint8), np.random.default_rng(0)
    image[:, :64] = 100
    views = [random_view(image, augmentation, rng) for _ in range(8)]
    lit = [view[0, :, 0] > view[0, :, 0].max() / 2 for view in views]
    framed = augmentation in ("all", "framing")
    assert (len({row.sum() for row in lit}) > 2) == any(row[-1] for row in lit) == framed
    shades = {int(np.median(view[0, row, 0])) for view, row in zip(views, lit, strict=True)}
    assert (shades != {100}) == (augmentation in ("all", "colour"))
