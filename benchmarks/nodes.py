"""Measures the nodes' CPU and memory while one recording plays in real time. It needs ROS 2.

    python -m benchmarks.nodes RECORDING...

Each recording is played by itself, in mono. A further node subscribes to /tf, the odometry and the
pose, so that they are published. The CPU shares include start-up, and the final bundle adjustment.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.tables import print_table
from benchmarks.usage import Measured

SUBSCRIBER = """
import rclpy, geometry_msgs.msg as g, nav_msgs.msg as n, std_msgs.msg as s, tf2_msgs.msg as t
rclpy.init()
node, ended = rclpy.create_node("subscriber"), []
for kind, topic in (t.TFMessage, "/tf"), (n.Odometry, "/r/odometry"), (g.PoseStamped, "/r/pose"):
    node.create_subscription(kind, topic, lambda _: None, 10)
node.create_subscription(s.Empty, "/r/end_of_recording", lambda end: ended.append(end), 1)
while not ended:
    rclpy.spin_once(node)
"""


def row(recording: Path) -> list[object]:
    """Play one recording through the nodes, and return its row of the table."""
    from mr_slam_descriptors.ros.launch.euroc import euroc_processes

    with tempfile.TemporaryDirectory() as out:
        processes = euroc_processes({"recordings": f"r={recording}", "output": out, "mono": "true"})
        commands = [*(each.command for each in processes), [sys.executable, "-c", SUBSCRIBER]]
        started = [Measured(command) for command in commands]
        server, robot, *_ = [each.wait() for each in started]
        seconds = json.loads(Path(out, "summary.json").read_text())["robots"]["r"]["duration_s"]
    figures = [seconds]
    for usage in (robot, server):
        figures += [100 * usage.cpu_s / seconds, usage.peak_mb]
    return [recording.name, *(f"{figure:.0f}" for figure in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", type=Path, metavar="RECORDING")
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ.setdefault("ROS_DOMAIN_ID", "19")
    headings = ["Recording", "s", "Robot, % of a core", "MB", "Server, % of a core", "MB"]
    print_table(headings, map(row, parser.parse_args().recordings))


if __name__ == "__main__":
    main()
