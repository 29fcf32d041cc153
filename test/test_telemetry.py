"""No library reports to its makers. Stand-ins take their place, so no test can call out."""

import os
import subprocess
import sys

import pytest

from programs import ROOT

SWITCHES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "FLWR_TELEMETRY_ENABLED": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
}
# It ends the program at its import, and prints the switches as it found them.
STAND_IN = f"import os; print(*map(os.getenv, {list(SWITCHES)}), flush=True); os._exit(0)"


@pytest.mark.parametrize(
    "arguments",
    [
        ["-c", "import mr_slam_descriptors.api"],
        ["-c", "import mr_slam_descriptors.learning.place.federation.client"],
        ["-m", "mr_slam_descriptors", "run", "recording"],
        ["-m", "benchmarks.descriptor_peers"],
        ["examples/build_map.py"],
    ],
    ids=" ".join,
)
def test_telemetry_is_off_before_a_library_is_imported(arguments, tmp_path):
    for library in ("onnxruntime", "flwr", "huggingface_hub", "transformers", "torch"):
        (tmp_path / f"{library}.py").write_text(STAND_IN)
    environment = {name: value for name, value in os.environ.items() if name not in SWITCHES}
    environment["PYTHONPATH"] = f"{tmp_path}{os.pathsep}{ROOT}"
    printed = subprocess.check_output([sys.executable, *arguments], cwd=ROOT, env=environment)
    assert printed.decode().split() == list(SWITCHES.values())


def test_events_are_switched_off_in_a_runtime_that_was_imported_first(monkeypatch):
    from mr_slam_descriptors.robot.descriptors import network
    from mr_slam_descriptors.share import STUDENT

    runtime, calls = network.onnxruntime, []
    session = runtime.InferenceSession
    monkeypatch.setattr(runtime, "disable_telemetry_events", lambda: calls.append("off"))
    monkeypatch.setattr(runtime, "InferenceSession", lambda *a: calls.append("load") or session(*a))
    network.Network(STUDENT)
    assert calls == ["off", "load"]
