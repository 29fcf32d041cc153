"""Loads pretrained backbones, and saves and loads the safetensors file of a trained model."""

import json
from pathlib import Path

import torch
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from transformers import AutoBackbone, AutoConfig, logging

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.learning.place.network import Encoder, PlaceModel
from mr_slam_descriptors.runtime.atomic_file import write_atomically

_KEY = "mr_slam_place_1"  # of the file's metadata; the number is that of the format
# What reading raises if the file is damaged, or is not a model.
_DAMAGE = (LookupError, RuntimeError, SafetensorError, StrictDataclassError, TypeError, ValueError)

# transformers reports the weights that a backbone leaves unused, which is of no use to a user.
logging.set_verbosity_error()
logging.disable_progress_bar()


def pretrained(name: str, colour: bool = False) -> Encoder:
    """Load a backbone by its Hugging Face name or folder, without running any code or pickle."""
    taken_as = "" if Path(name).is_dir() else " (no folder, so sought on Hugging Face)"
    with as_input_error(f"backbone {name}{taken_as}", *_DAMAGE):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if not hasattr(config, "stage_names"):
            raise ValueError(f"{config.model_type} gives no feature maps; try DINOv2 or a ResNet")
        # The last stage describes what things are, and earlier ones how they look. So features
        # are taken at four, five and six sixths of the backbone's depth.
        last = len(config.stage_names) - 1
        config.out_indices = sorted({last * sixths // 6 for sixths in (4, 5, 6)})
        with torch.device("meta"):
            kind = type(AutoBackbone.from_config(config))
        backbone, report = kind.from_pretrained(
            name, config=config, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
        if missing := report["missing_keys"]:
            raise ValueError(f"it has no weights for {min(missing)}")
    return Encoder(backbone, colour)


def save_model(model: PlaceModel, path: Path) -> None:
    """Write a model with its backbone atomically, so that an interruption leaves the old file."""
    config = model.encoder.backbone.config.to_dict()
    config.pop("_name_or_path")  # a path on the machine that trained
    description = json.dumps({"backbone": config, "colour": model.encoder.colour})
    tensors = {name: tensor.contiguous() for name, tensor in model.state_dict().items()}
    write_atomically(path, save(tensors, {_KEY: description}))


def load_model(path: Path) -> PlaceModel:
    """Read a file that `save_model` wrote, and refuse any other."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with as_input_error(path), safe_open(path, "pt") as file:
            description = json.loads(file.metadata()[_KEY])
            backbone = AutoBackbone.from_config(AutoConfig.for_model(**description["backbone"]))
            model = PlaceModel(Encoder(backbone, description["colour"]))
            model.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    except _DAMAGE as error:
        raise InputError(
            f"{path}: expected a model from `mr-slam place train`, `federate` or `serve`"
        ) from error
    if not all(each.isfinite().all() for each in model.parameters()):
        raise InputError(f"{path}: has weights that are not finite; train it again")
    return model
