"""Exports a trained descriptor network as the ONNX file that a robot runs."""

from pathlib import Path

from torch import nn

from mr_slam_descriptors.learning.onnx_export import write_onnx
from mr_slam_descriptors.robot.descriptors.patches import SIDE


def export_onnx(network: nn.Module, out: Path) -> None:
    write_onnx(network, (1, SIDE, SIDE), ("patches", "descriptors"), out)
