"""An ONNX network on one thread."""

from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from mr_slam_descriptors.errors import InputError, as_input_error

_LOAD_FAILURES = (
    failures.Fail,
    failures.InvalidArgument,
    failures.InvalidGraph,
    failures.InvalidProtobuf,
)


class Network:
    """Runs an ONNX model that has one input and one output, and binarises the output."""

    def __init__(self, path: Path) -> None:
        # The package's switch comes too late for a program that imported ONNX Runtime before it.
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a keyframe's batch is too small to share out
        with as_input_error(path, *_LOAD_FAILURES):
            self._session = onnxruntime.InferenceSession(
                path.read_bytes(), options, ["CPUExecutionProvider"]
            )
        self._path, self._input = path, self._session.get_inputs()[0]
        ports = [*self._session.get_inputs(), *self._session.get_outputs()]
        self.shapes = [[n if isinstance(n, int) else "N" for n in port.shape] for port in ports]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def require(self, fits: bool, expected: str) -> None:
        """Raise `InputError` unless the input is float32 and the caller found that it `fits`."""
        if not fits or self._input.type != "tensor(float)":
            raise InputError(
                f"{self._path}: expected a model from float32 {expected}, but it takes "
                f"{self._input.type} and its shapes are {self.shapes}"
            )

    def packed_signs(self, batch: np.ndarray) -> np.ndarray:
        """Run the model, and return a bit for each output, set if it is positive, in bytes."""
        (outputs,) = self._session.run(None, {self._input.name: batch})
        return np.packbits(outputs > 0, axis=1)
