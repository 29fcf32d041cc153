import resource
import signal

import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.runtime.atomic_file import write_atomically


def test_a_write_that_fails_halfway_leaves_the_earlier_file_and_nothing_else(tmp_path):
    path = tmp_path / "model.onnx"
    write_atomically(path, b"earlier")
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN  # so the limit raises an error
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, hard))
    try:
        with pytest.raises(InputError, match=r"model\.onnx: File too large"):
            write_atomically(path, bytes(2000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {path.name: b"earlier"}
