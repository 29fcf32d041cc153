import os
import signal
import subprocess
import time

import pytest

pytest.importorskip("rclpy", reason="needs ROS 2; `make test` provides it")

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 80)


class Processes:
    """Starts processes as the launch file does, each with a log of its own."""

    def __init__(self, folder):
        self._folder, self.running = folder, {}

    def start(self, processes):
        for each in processes:
            with (self._folder / f"{each.name}.log").open("w") as log:
                self.running[each.name] = subprocess.Popen(
                    each.command,
                    stdout=log,
                    stderr=log,
                    env=os.environ | {"ROS_LOG_DIR": str(self._folder)},
                )

    def log(self, name):
        return (self._folder / f"{name}.log").read_text()

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, [self.log(name) for name in self.running]
            time.sleep(0.05)

    def interrupt(self):
        for process in self.running.values():
            process.send_signal(signal.SIGINT)

    def finish(self):
        for name, process in reversed(self.running.items()):
            assert process.wait(180) == 0, self.log(name)
            assert "Traceback" not in self.log(name)


@pytest.fixture
def processes(tmp_path_factory):
    started = Processes(tmp_path_factory.mktemp("logs"))
    yield started
    started.interrupt()
    for process in started.running.values():
        try:
            process.wait(10)
        finally:
            process.kill()
