import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from transformers import BertConfig, ResNetConfig, ResNetModel

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.codes import Projection
from mr_slam_descriptors.learning.place.crops import fixed_views
from mr_slam_descriptors.learning.place.model_file import load_model, pretrained, save_model
from mr_slam_descriptors.learning.place.network import Stream, fingerprint


def test_training_alone_or_federated_beats_the_untrained_start(place, backbone, route, tmp_path):
    def mrr(name, command, *options):
        place(command, *route, "--backbone", backbone, "--out", tmp_path / name, *options)
        crops = "--reference-crops", "whole", "--query-crops", "whole"
        scoring = "--model", tmp_path / name, "--tolerance", 0, *crops, "--json"
        return json.loads(place("evaluate", *route, *scoring))["mrr"]

    start = mrr("start", "train", "--steps", 0)
    assert mrr("central", "train", "--radius", 0, "--augmentation", "colour") > start + 0.1
    clients = "--clients", 2, "--sites", 2, "--augmentation", "colour", "none", "--radius", 0
    assert mrr("federated", "federate", *clients) > start + 0.1


def test_clients_can_train_the_whole_backbone(place, backbone, route, tmp_path):
    plan = "--clients", 2, "--rounds", 2, "--local-steps", 1, "--optimiser", "fedadam"
    out = tmp_path / "model"
    printed = place("federate", *route, "--backbone", backbone, "--whole", *plan, "--out", out)
    assert "Round 2 of 2: 2 of 2 clients' updates used" in printed
    assert fingerprint(load_model(out).encoder) != fingerprint(pretrained(backbone))


def test_a_class_with_no_query_in_training_can_be_named(place, route, tmp_path):
    torch.manual_seed(0)
    config = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    ResNetModel(config).save_pretrained(tmp_path / "resnet")
    sheets, field = tmp_path / "sheets", tmp_path / "field"
    for number, name in enumerate(("ash", "elm", "oak")):
        for folder, source in zip((sheets, field)[: 2 if number else 1], route, strict=False):
            (folder / name).mkdir(parents=True)
            shutil.copy(source / f"{number}.png", folder / name)
    options = "--backbone", tmp_path / "resnet", "--whole", "--colour", "--steps", 2
    place("train", sheets, field, *options, "--out", tmp_path / "model")
    shutil.rmtree(tmp_path / "resnet")

    asked = sheets, sheets / "ash", sheets / "oak/2.png", "--model", tmp_path / "model"
    answers = json.loads(place("query", *asked, "--json", "--top", 2))
    assert [answers[str(each)][0]["class"] for each in asked[1:3]] == ["ash", "oak"]
    assert [len(each) for each in answers.values()] == [2, 2]
    assert place("query", *asked).startswith(f"{sheets / 'ash'}: ash (")


def test_the_exported_streams_give_the_codes_that_are_scored(
    place, model, route, domains, tmp_path
):
    untrained, rng = fingerprint(model), np.random.default_rng(0)
    model.set_weights([rng.normal(0, 0.02, each.shape) for each in model.weights()])
    save_model(model, tmp_path / "model")
    bits, spaces = [], set()
    for stream, photos in zip(Stream, (domains.reference, domains.queries), strict=True):
        out = tmp_path / f"{stream.name}.onnx"
        place("export", tmp_path / "model", "--out", out, "--stream", stream.name.lower())
        assert os.fsencode(sys.prefix) not in out.read_bytes()
        session = onnxruntime.InferenceSession(out.read_bytes())
        (port,) = session.get_inputs()
        assert port.shape == ["N", 3, 168, 168]
        views = [fixed_views(each, "whole")[0].transpose(2, 0, 1) for each in photos.pixels]
        images = np.array(views, np.float32)
        (values,) = session.run(None, {port.name: images})
        embeddings = model.head(model.encoder(torch.from_numpy(images)), stream).detach()
        assert values.shape == (24, 480)
        assert np.allclose(values, Projection(model.encoder.width)(embeddings), atol=1e-4)
        bits.append(values > 0)
        spaces.add(session.get_modelmeta().custom_metadata_map["place_space"])
    (space,) = spaces
    assert re.fullmatch("[0-9a-f]{8}", space)
    assert space != untrained

    differing = (bits[1][:, None] != bits[0]).sum(axis=2)
    ranks = (differing <= differing.diagonal()[:, None]).sum(axis=1)
    scoring = "--model", tmp_path / "model", "--tolerance", 0, "--codes", "--json"
    scores = json.loads(place("evaluate", *route, *scoring))
    assert scores["mrr"] == pytest.approx(np.mean(1 / ranks), abs=0.05)


def test_a_file_is_replaced_only_when_asked(place, backbone, route, tmp_path):
    (out := tmp_path / "model").write_text("mine")
    command = "train", *route, "--backbone", backbone, "--steps", 0, "--out", out
    with pytest.raises(InputError, match="give --overwrite"):
        place(*command)
    assert out.read_text() == "mine"
    place(*command, "--overwrite")
    with pytest.raises(InputError, match="both read and written"):
        place("export", out, "--out", out, "--overwrite")
    assert fingerprint(load_model(out).encoder) == fingerprint(pretrained(backbone))


def test_a_file_that_is_no_sound_model_is_refused(backbone, model, tmp_path):
    (tmp_path / "text").write_text("not a model")
    for path in (tmp_path / "text", tmp_path / backbone / "model.safetensors"):
        with pytest.raises(InputError, match="expected a model from `mr-slam place train`"):
            load_model(path)
    model.set_weights([each * np.nan for each in model.weights()])
    save_model(model, tmp_path / "spoilt")
    with pytest.raises(InputError, match="not finite"):
        load_model(tmp_path / "spoilt")


def test_a_folder_that_is_no_backbone_is_refused(backbone, tmp_path):
    with pytest.raises(InputError, match=f"backbone {tmp_path}"):
        pretrained(str(tmp_path))
    BertConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="bert gives no feature maps"):
        pretrained(str(tmp_path))
    shutil.copytree(backbone, tmp_path, dirs_exist_ok=True)
    ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="it has no weights for"):
        pretrained(str(tmp_path))


def test_a_client_with_too_few_places_is_named(place, backbone, route, tmp_path):
    with pytest.raises(InputError, match=r"client \d+ of 12: none of \d queries"):
        place("federate", *route, "--backbone", backbone, "--clients", 12, "--out", tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_without_the_extra_one_line_says_how_to_get_it():
    hide = "import sys; sys.modules.update(flwr=None, torch=None, transformers=None)"
    code = f"{hide}; from mr_slam_descriptors.cli.main import main; main()"
    command = [sys.executable, "-c", code, "place", "evaluate", "a", "b", "--model", "c"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == (
        "error: this needs flwr, torch, transformers; in the checkout, pip install '.[place]'\n"
    )
