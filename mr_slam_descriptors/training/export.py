"""A trained network as one ONNX file."""

from pathlib import Path

import onnx
import torch
from torch import nn

from mr_slam_descriptors.training.student import PATCH_PX

# Old enough for the ONNX Runtime that a robot's distribution may carry: 1.14 reads both.
OPSET = 18
IR_VERSION = 8


def export_onnx(network: nn.Module, out: Path) -> None:
    """Write `network`, which is left on the CPU in evaluation mode, for batches of any size."""
    program = torch.onnx.export(
        network.cpu().eval(),
        (torch.zeros(2, 1, PATCH_PX, PATCH_PX),),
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
    onnx.save(model, out)
