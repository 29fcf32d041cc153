import numpy as np
import onnxruntime
import pytest

pytest.importorskip("torch", reason="needs the extra `train`")

import onnx
import torch

from mr_slam_descriptors.learning.descriptor import networks
from mr_slam_descriptors.learning.descriptor.export import export_onnx
from mr_slam_descriptors.share import STUDENT


@pytest.fixture(scope="module", params=["student", "teacher", "paper_student", "paper_teacher"])
def network(request):
    torch.manual_seed(0)
    network = getattr(networks, request.param)()
    network(255 * torch.rand(16, 1, 32, 32))  # Moves the batch statistics off their defaults.
    return network.eval()


@pytest.fixture(scope="module")
def exported(network, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "student.onnx"
    export_onnx(network, path)
    return path


def describe(model, patches):
    batch = np.asarray(patches, np.float32)[:, None]
    return onnxruntime.InferenceSession(model).run(None, {"patches": batch})[0]


@pytest.mark.parametrize("count", [1, 7])
def test_onnx_agrees_with_torch_for_any_batch(network, exported, texture, count):
    patches = np.array([texture(32) for _ in range(count)], np.float32)
    expected = network(torch.from_numpy(patches)[:, None]).detach().numpy()
    np.testing.assert_allclose(describe(exported, patches), expected, atol=1e-4)


def test_models_are_single_portable_files(exported):
    assert list(exported.parent.iterdir()) == [exported]
    for path in (exported, STUDENT):
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        assert model.ir_version <= 9
        assert [opset.version for opset in model.opset_import] == [18]
        assert b"networks.py" not in path.read_bytes()


def test_a_flat_patch_gives_finite_values():
    assert np.isfinite(describe(STUDENT, np.zeros((1, 32, 32)))).all()


def test_the_shipped_model_knows_a_patch_again_shifted_and_dark(texture):
    scenes = np.array([texture(40) for _ in range(50)])
    first = describe(STUDENT, scenes[:, :32, :32]) > 0
    second = describe(STUDENT, 0.3 * scenes[:, 1:33, 1:33]) > 0
    distances = (first[:, None] != second).sum(axis=2)
    np.testing.assert_array_equal(distances.argmin(axis=1), np.arange(50))
