import cv2
import pytest

from mr_slam_descriptors.descriptors.student import Student
from mr_slam_descriptors.share import STUDENT
from mr_slam_descriptors.simulation.world import World

from programs import mr_slam


def test_training_writes_a_model_that_robots_load_and_never_replaces_one(tmp_path):
    pytest.importorskip("torch", reason="needs the extra `train`")
    (tmp_path / "photos").mkdir()
    cv2.imwrite(str(tmp_path / "photos" / "wall.png"), World.generate(0).paintings[:300, :300])
    command = ["descriptor", "train", tmp_path, "--out", tmp_path / "mine.onnx", "--steps", 2]
    mr_slam(*command)
    assert Student(tmp_path / "mine.onnx").fingerprint != Student(STUDENT).fingerprint
    assert "--overwrite" in mr_slam(*command, status=1).stderr
