from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the extra `train`")

import torch

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.descriptor import names
from mr_slam_descriptors.learning.descriptor.batches import Batches
from mr_slam_descriptors.learning.descriptor.checkpoint import Checkpoint, Plan
from mr_slam_descriptors.learning.descriptor.fitting import fit, run_teacher
from mr_slam_descriptors.learning.descriptor.recipes import RECIPES
from mr_slam_descriptors.learning.descriptor.sources.patch_set import PatchSet

PLAN = Plan("shipped", "student", steps=6, seed=1, data="", teacher="")


@pytest.fixture
def batches(texture):
    """Of 40 points, each seen with three small shifts."""
    scenes = [texture(40) for _ in range(40)]
    views = np.array([scene[x : x + 32, x : x + 32] for scene in scenes for x in (0, 2, 4)])
    return Batches([PatchSet.labelled(views, np.arange(120) // 3)], seed=0)


def test_the_command_line_knows_every_recipe():
    assert tuple(RECIPES) == names.RECIPES


def test_a_batch_shows_no_point_twice_and_gives_a_small_source_its_share():
    many, few = (PatchSet(np.zeros((2 * n, 32, 32), "u1"), np.full(n, 2)) for n in (4900, 100))
    rows, patches = Batches([many, few], 0).draw(3, "cpu")
    np.testing.assert_array_equal(rows[0] // 2, rows[1] // 2)
    assert len(np.unique(rows)) == len(patches) == 512
    assert (rows[0] >= 9800).sum() == 256 / 8


@pytest.mark.parametrize("recipe", RECIPES)
def test_both_stages_lower_their_loss(batches, recipe):
    teacher = Checkpoint(replace(PLAN, recipe=recipe, role="teacher", steps=40))
    student = Checkpoint(replace(PLAN, recipe=recipe, steps=40))
    first = list(fit(teacher, batches, None))
    teacher_outputs = run_teacher(teacher, batches.patches.patches, lambda _: None)
    second = list(fit(student, batches, teacher_outputs))
    assert teacher_outputs.shape == (120, 128)
    for losses in (first, second):
        assert np.mean(losses[-3:]) < losses[0] - 0.1


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_resumed_run_repeats_an_unbroken_one(batches, recipe, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)  # a GPU's sums vary in order
    plan = replace(PLAN, recipe=recipe)
    unbroken, broken = list(fit(Checkpoint(plan), batches, None)), Checkpoint(plan)
    before = list(islice(fit(broken, batches, None), 3))
    broken.save(tmp_path / "half.pt")
    after = list(fit(Checkpoint.resumed(tmp_path / "half.pt", plan), batches, None))
    assert before + after == unbroken
    assert list(fit(Checkpoint(replace(plan, seed=2)), batches, None)) != unbroken


def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path):
    Checkpoint(PLAN).save(path := tmp_path / "a.pt")
    with pytest.raises(InputError, match="began with steps 6, but this command has 9"):
        Checkpoint.resumed(path, replace(PLAN, steps=9))
    with pytest.raises(InputError, match="stopped at step 0 of 6"):
        Checkpoint.finished(path)
    whole = path.read_bytes()
    for other in (torch.zeros(3), {"weights": 1}, PLAN):
        torch.save(other, path)
        with pytest.raises(InputError, match="expected a checkpoint"):
            Checkpoint.load(path)
    for content in (b"", b"text", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"a\.pt"):
            Checkpoint.load(path)
