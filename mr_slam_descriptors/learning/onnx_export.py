"""Exports a PyTorch network as one ONNX file."""

import logging
import warnings
from collections.abc import Mapping
from pathlib import Path

import onnx
import torch
from torch import nn

from mr_slam_descriptors.runtime.atomic_file import write_atomically

# A robot's distribution may carry an older ONNX Runtime than the machine that trains.
_OPSET, _IR_VERSION = 18, 8


def write_onnx(
    network: nn.Module,
    item_shape: tuple[int, ...],
    ports: tuple[str, str],
    out: Path,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Export a network for batches of any size, and leave it on the CPU in evaluation mode.

    `item_shape` is the input's shape without the batch, and `ports` names the input and the output.
    """
    # The exporter warns of torchvision's absence and of its own deprecations: no use to a user.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            network.cpu().eval(),
            (torch.zeros(2, *item_shape),),
            input_names=ports[:1],
            output_names=ports[1:],
            dynamic_shapes=({0: "N"},),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter's notes hold stack traces with local paths, and need a later IR version.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    model.ir_version = _IR_VERSION
    onnx.helper.set_model_props(model, dict(metadata or {}))
    write_atomically(out, model.SerializeToString())
