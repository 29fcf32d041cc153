import subprocess
import sys

CALLEE = """
from mr_slam_descriptors.numerics.compiled import kernel_part
OFFSET = {offset}
@kernel_part
def scale(x):
    return {gain} * x + OFFSET
"""
CALLER = """
from callee import scale
from mr_slam_descriptors.numerics.compiled import kernel
@kernel("f8(f8)")
def call(x):
    return scale(x)
print(call(10.0), sum(call.stats.cache_hits.values()))
"""


def test_the_cache_serves_a_kernel_until_a_callee_in_another_file_changes(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)

    def result_and_cache_hits(gain, offset):
        (tmp_path / "callee.py").write_text(CALLEE.format(gain=gain, offset=offset))
        command = [sys.executable, "-B", tmp_path / "caller.py"]
        return subprocess.check_output(command, text=True).split()

    assert result_and_cache_hits(2, 0) == ["20.0", "0"]
    assert result_and_cache_hits(2, 0) == ["20.0", "1"]
    assert result_and_cache_hits(3, 0) == ["30.0", "0"]
    assert result_and_cache_hits(3, 1) == ["31.0", "0"]
