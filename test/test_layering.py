import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "forbidden"),
    [
        ("robot.robot", {"gtsam", "faiss", "torch", "rclpy", "mr_slam_descriptors.server"}),
        ("server.server", {"onnxruntime", "torch", "rclpy", "mr_slam_descriptors.odometry"}),
        ("cli.run", {"torch", "rclpy"}),
        ("cli.descriptor", {"torch", "gtsam"}),
        ("cli.main", {"numpy", "numba"}),
        ("ros.plan", {"rclpy", "gtsam"}),
    ],
)
def test_a_part_loads_nothing_from_outside_its_layer(module, forbidden):
    code = f"import sys, mr_slam_descriptors.{module}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert f"mr_slam_descriptors.{module}" in loaded
    assert not loaded & forbidden
