import cv2
import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the extra `train`")

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.training.train import train_student


@pytest.fixture
def data(tmp_path, texture):
    (tmp_path / "photos").mkdir()
    cv2.imwrite(str(tmp_path / "photos" / "blobs.png"), texture(256))
    return tmp_path


def train(data, steps=2, seed=0, out="model.onnx"):
    losses = []
    train_student(data, data / out, steps, seed, losses.append)
    return losses, (data / out).read_bytes()


def test_training_lowers_the_loss(data):
    losses, _ = train(data, steps=20)
    assert len(losses) == 20
    assert np.mean(losses[-3:]) < 0.8 * losses[0]


def test_the_seed_decides_the_model(data, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)  # GPU sums vary in order.
    assert train(data, seed=1) == train(data, seed=1) != train(data, seed=2)


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="absent: not a folder"):
        train_student(tmp_path / "absent", tmp_path / "model.onnx", 1, 0, print)


def test_the_wrong_layout_is_refused_with_the_right_one(data):
    (data / "photos").rename(data / "holiday")
    with pytest.raises(InputError, match=r"no training images.*photos/"):
        train(data)


def test_an_unreadable_image_is_named(data):
    (data / "photos" / "broken.jpg").write_text("not an image")
    with pytest.raises(InputError, match=r"broken\.jpg: not a readable image"):
        train(data)


def test_photos_without_corners_are_refused(data):
    cv2.imwrite(str(data / "photos" / "blobs.png"), np.zeros((64, 64), np.uint8))
    with pytest.raises(InputError, match="found 0 pairs"):
        train(data)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": 0}, "0 steps"),
        ({"seed": -1}, "seed -1"),
        ({"out": "absent/model.onnx"}, "cannot write"),
        ({"out": "photos"}, "cannot write"),
    ],
)
def test_bad_arguments_are_refused(data, arguments, message):
    with pytest.raises(InputError, match=message):
        train(data, **arguments)
