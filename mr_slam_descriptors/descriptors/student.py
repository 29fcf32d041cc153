"""The small network that turns a patch into 64 bits."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from mr_slam_descriptors.descriptors.patches import SIDE
from mr_slam_descriptors.errors import InputError, blaming
from mr_slam_descriptors.protocol.records import DESCRIPTOR_BITS, DESCRIPTOR_BYTES

_LOAD_FAILURES = (
    failures.Fail,
    failures.InvalidArgument,
    failures.InvalidGraph,
    failures.InvalidProtobuf,
)


class Student:
    def __init__(self, path: Path, widths: Sequence[int] = (DESCRIPTOR_BITS,)) -> None:
        """`widths` are the numbers of outputs that will do."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a keyframe's batch is too small to share out
        with blaming(path, *_LOAD_FAILURES):
            model = path.read_bytes()
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.fingerprint = int.from_bytes(hashlib.sha256(model).digest()[:8], "little")
        ports = [*self._session.get_inputs(), *self._session.get_outputs()]
        shapes = [[n if isinstance(n, int) else "N" for n in port.shape] for port in ports]
        allowed = [[["N", 1, SIDE, SIDE], ["N", width]] for width in widths]
        if shapes not in allowed or ports[0].type != "tensor(float)":
            outputs = " or ".join(f"(N, {width})" for width in widths)
            raise InputError(
                f"{path}: expected a model from float32 (N, 1, {SIDE}, {SIDE}) to "
                f"{outputs}, but it takes {ports[0].type} and its shapes are {shapes}"
            )
        self._input = ports[0].name

    def describe(self, patches: np.ndarray) -> np.ndarray:
        """Packed bits (N, 8) for float32 patches (N, 32, 32) of grey levels 0 to 255."""
        if not len(patches):
            return np.zeros((0, DESCRIPTOR_BYTES), np.uint8)
        (outputs,) = self._session.run(None, {self._input: patches[:, None]})
        return np.packbits(outputs > 0, axis=1)
