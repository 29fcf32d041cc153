"""Exports one stream of a place model as the ONNX file that a robot runs."""

from pathlib import Path

from torch import Tensor, nn

from mr_slam_descriptors.learning.onnx_export import write_onnx
from mr_slam_descriptors.learning.place.codes import Projection
from mr_slam_descriptors.learning.place.crops import INPUT_SIZE
from mr_slam_descriptors.learning.place.network import PlaceModel, Stream, fingerprint


class _Coder(nn.Module):
    """The whole path from images to place codes, for one stream."""

    def __init__(self, model: PlaceModel, stream: Stream) -> None:
        super().__init__()
        self.model, self.stream = model, stream
        self.projection = Projection(model.encoder.width)

    def forward(self, images: Tensor) -> Tensor:
        return self.projection(self.model.head(self.model.encoder(images), self.stream))


def export_onnx(model: PlaceModel, stream: Stream, out: Path) -> None:
    """Export one stream, with the model's fingerprint as the metadata `place_space`.

    Two codes can be compared only if their models have the same `place_space`.
    """
    shape, metadata = (3, *INPUT_SIZE[::-1]), {"place_space": fingerprint(model)}
    write_onnx(_Coder(model, stream), shape, ("images", "codes"), out, metadata)
