"""A trained network as one ONNX file."""

import logging
import warnings
from pathlib import Path

import torch
from torch import nn

from mr_slam_descriptors.descriptors.patches import SIDE
from mr_slam_descriptors.errors import blaming

# A robot's distribution may carry an older ONNX Runtime than the machine that trains.
OPSET = 18
IR_VERSION = 8


def export_onnx(network: nn.Module, out: Path) -> None:
    """Write `network`, which is left on the CPU in evaluation mode, for batches of any size."""
    # The exporter warns of torchvision's absence and of its own deprecations: no use to a user.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            network.cpu().eval(),
            (torch.zeros(2, 1, SIDE, SIDE),),
            input_names=["patches"],
            output_names=["descriptors"],
            dynamic_shapes=({0: "N"},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter's notes hold stack traces with local paths, and need a later IR version.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    model.ir_version = IR_VERSION
    with blaming(out):
        out.write_bytes(model.SerializeToString())
