from argparse import ArgumentParser

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from transformers import Dinov2Config, Dinov2Model

import mr_slam_descriptors.learning.place.federation  # noqa: F401  (turns telemetry off before any test loads Flower)
from mr_slam_descriptors.cli.place import with_extra
from mr_slam_descriptors.cli.place_arguments import add_place_commands
from mr_slam_descriptors.learning.place.model_file import pretrained
from mr_slam_descriptors.learning.place.network import PlaceModel
from mr_slam_descriptors.learning.place.sources.naming import read_domains


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """The folder of a tiny DINOv2 with random weights."""
    folder = tmp_path_factory.mktemp("backbone")
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, mlp_ratio=2)
    Dinov2Model(config).save_pretrained(folder)
    return str(folder)


def _blobs(rng):
    return cv2.resize(rng.integers(256, size=(18, 32, 3), dtype=np.uint8), (128, 72))


@pytest.fixture(scope="session")
def route(tmp_path_factory):
    """Folders `day` and `night` of 24 places. One glare lies over every image by night."""
    root, rng = tmp_path_factory.mktemp("route"), np.random.default_rng(0)
    glare = _blobs(rng)
    for name in ("day", "night"):
        (root / name).mkdir()
    for number in range(24):
        day = _blobs(rng)
        Image.fromarray(day).save(root / "day" / f"{number}.png")
        Image.fromarray(day // 8 + glare // 4 * 3).save(root / "night" / f"{number}.png")
    return root / "day", root / "night"


@pytest.fixture(scope="session")
def domains(route):
    return read_domains(*map(str, route))


@pytest.fixture
def model(backbone):
    return PlaceModel(pretrained(backbone))


@pytest.fixture
def place(capsys):
    """Runs `mr-slam place` in this process, which saves importing torch. Gives what it prints."""
    parser = ArgumentParser()
    add_place_commands(parser)

    def run(*arguments):
        assert with_extra(parser.parse_args(map(str, arguments))) == 0
        return capsys.readouterr().out

    return run
