"""The parameters and timers of a node that is started as a launch file starts it."""

import sys
import threading
import time

import pytest
import rclpy

from mr_slam_descriptors.ros.launch.machines import robot_processes, server_processes
from mr_slam_descriptors.ros.nodes.runner import NodeRunner


@pytest.fixture
def start(monkeypatch):
    runners = []

    def start(name, process):
        monkeypatch.setattr(sys, "argv", process.command)
        rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
        runners.append(NodeRunner(name, threading.Event()))
        return runners[0]

    yield start
    runners[0].close()
    rclpy.shutdown()


def test_launch_arguments_beat_every_entry_of_a_parameter_file(start, tmp_path):
    (file := tmp_path / "robot.yaml").write_text(
        "/**: {ros__parameters: {max_tracks: 60, model: any.onnx}}\n"
        "/ada/robot: {ros__parameters: {max_tracks: 70, keyframe_period_s: 1.0}}\n"
        "/**/robot: {ros__parameters: {max_tracks: 80, mono: true}}\n"
    )
    given = {"name": "ada", "params_file": str(file), "max_tracks": "150", "mono": "false"}
    runner = start("robot", *robot_processes(given))
    settings = runner.settings()
    assert (settings.max_tracks, settings.mono) == (150, False)
    assert (settings.model, settings.keyframe_period_s) == ("any.onnx", 1.0)
    assert runner.node.get_parameter("max_tracks").value == 150


@pytest.mark.parametrize("text", ["yes", "1e3", "[a]", """a "b" 'c': #1 \\ x:=ü"""])
def test_text_that_looks_like_yaml_stays_text(start, text):
    runner = start("server", *server_processes({"output": text, "robots": "yes,no"}))
    assert runner.parameter("output", "") == text
    assert runner.list_parameter("robots") == ["yes", "no"]


def test_a_timer_runs_while_simulated_time_stands_still_and_ends_with_its_context(start):
    runner, calls = start("server", *server_processes({"use_sim_time": "true"})), []
    deadline_s = time.monotonic() + 60
    with runner.timer(0.01, lambda: calls.append(runner.node.get_clock().now().nanoseconds)):
        while len(calls) < 3 and time.monotonic() < deadline_s:
            runner.spin_once()
    for _ in range(3):
        runner.spin_once()
    assert calls == [0, 0, 0]
