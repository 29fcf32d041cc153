"""For the tests of the nodes: their processes, and a node that observes their topics."""

import os
import signal
import subprocess
import time

import numpy as np

from mr_slam_descriptors.numerics.geometry import from_row


class Processes:
    """Starts processes as the launch file does, each with a log of its own."""

    def __init__(self, folder):
        self._folder, self.running = folder, {}

    def start(self, processes, **environment):
        for each in processes:
            with (self._folder / f"{each.name}.log").open("w") as log:
                self.running[each.name] = subprocess.Popen(
                    each.command,
                    stdout=log,
                    stderr=log,
                    cwd=self._folder,
                    env=os.environ | {"ROS_LOG_DIR": str(self._folder)} | environment,
                )

    def log(self, name):
        return (self._folder / f"{name}.log").read_text()

    def until(self, condition, pause_s=0.05):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline, [self.log(name) for name in self.running]
            time.sleep(pause_s)

    def until_logged(self, name, words):
        self.until(lambda: self.running[name].poll() is not None or words in self.log(name))
        assert words in self.log(name)

    def kill(self, name):
        process = self.running.pop(name)
        process.kill()
        process.wait()

    def interrupt(self):
        for process in self.running.values():
            process.send_signal(signal.SIGINT)

    def finish(self):
        for name, process in reversed(self.running.items()):
            assert process.wait(180) == 0, self.log(name)
            assert "Traceback" not in self.log(name)


class Observer:
    """Subscribes to topics and calls services, with a node that spins on another thread."""

    def __init__(self, node):
        self.node = node

    def collect(self, kind, topic):
        messages = []
        self.node.create_subscription(kind, topic, lambda message: messages.append(message), 1000)
        return messages

    def call(self, kind, service):
        client = self.node.create_client(kind, service)
        assert client.wait_for_service(60)
        for _ in range(10):  # DDS may lose the answer to a client that it has only just met
            if response := client.call(kind.Request(), timeout_sec=10):
                return response
        raise AssertionError(f"{service} never answered")


def matrix(transform):
    p, q = transform.transform.translation, transform.transform.rotation
    return from_row(np.array([p.x, p.y, p.z, q.x, q.y, q.z, q.w]))
