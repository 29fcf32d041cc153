"""Checkpoints and models that the first release wrote still load, and compute what they did.

That release wrote every file in `released/`, so they must never be written again. Each checkpoint
has taken one of its two steps, and its large tensors repeat a short pattern so that it compresses.
`descriptors.npz` holds what its networks gave for `PATCHES`. The place model has a tiny backbone.
"""

import lzma
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the extra `train`")

import torch

from mr_slam_descriptors.learning.descriptor.batches import Batches
from mr_slam_descriptors.learning.descriptor.checkpoint import Checkpoint, Plan
from mr_slam_descriptors.learning.descriptor.fitting import fit
from mr_slam_descriptors.learning.descriptor.sources.patch_set import PatchSet
from mr_slam_descriptors.robot.descriptors.place_coder import PlaceCoder

RELEASED = Path(__file__).with_name("released")
PATCHES = np.random.RandomState(0).uniform(0, 255, (2, 1, 32, 32)).astype(np.float32)


@pytest.mark.parametrize("role", ["teacher", "student"])
@pytest.mark.parametrize("recipe", ["shipped", "paper"])
def test_a_released_checkpoint_describes_as_it_did_and_resumes(recipe, role, tmp_path):
    name, path = f"{recipe}_{role}", tmp_path / "checkpoint.pt"
    path.write_bytes(lzma.decompress((RELEASED / f"{name}.pt.xz").read_bytes()))
    checkpoint = Checkpoint.resumed(path, Plan(recipe, role, steps=2, seed=0, data="", teacher=""))
    with torch.no_grad():
        outputs = checkpoint.network.eval()(torch.from_numpy(PATCHES).to(checkpoint.device))
    with np.load(RELEASED / "descriptors.npz") as expected:
        tolerance = 0.01 * expected[name].std()
        np.testing.assert_allclose(outputs.cpu(), expected[name], atol=tolerance)

    assert all(optimiser.state for optimiser in checkpoint.optimisers)
    views = np.random.default_rng(0).integers(256, size=(16, 32, 32), dtype=np.uint8)
    (loss,) = fit(checkpoint, Batches([PatchSet(views, np.full(8, 2))], seed=0), None)
    assert np.isfinite(loss)


def test_a_released_place_model_gives_the_codes_of_its_released_export():
    pytest.importorskip("transformers", reason="needs the extra `place`")
    from mr_slam_descriptors.learning.place.codes import Projection
    from mr_slam_descriptors.learning.place.model_file import load_model
    from mr_slam_descriptors.learning.place.network import Stream, fingerprint

    image = np.random.default_rng(0).integers(256, size=(168, 168), dtype=np.uint8)
    code = PlaceCoder(RELEASED / "place_query.onnx").code(image)
    model = load_model(RELEASED / "place.model")
    with torch.no_grad():
        features = model.encoder(torch.from_numpy(image).float().expand(1, 3, -1, -1))
        values = Projection(model.encoder.width)(model.head(features, Stream.QUERY))[0].numpy()
    assert code[:4].hex() == fingerprint(model)
    bits = np.unpackbits(np.frombuffer(code[4:], np.uint8))
    clear = np.abs(values) > 1e-5  # rounding may flip a value that is all but zero
    assert clear.sum() > 450
    np.testing.assert_array_equal(bits[clear], values[clear] > 0)
