"""What the robot and server nodes use, as one recording plays in real time. It needs ROS 2.

    python -m benchmarks.nodes RECORDING...

Each recording is a run of its own, in mono. A bystander subscribes to /tf, the odometry and the
pose, so that they are published. The shares include start-up, and the server's closing adjustment.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.tables import print_table
from benchmarks.usage import Measured

BYSTANDER = """
import rclpy, geometry_msgs.msg as g, nav_msgs.msg as n, std_msgs.msg as s, tf2_msgs.msg as t
rclpy.init()
node, ended = rclpy.create_node("bystander"), []
for kind, topic in (t.TFMessage, "/tf"), (n.Odometry, "/r/odometry"), (g.PoseStamped, "/r/pose"):
    node.create_subscription(kind, topic, lambda _: None, 10)
node.create_subscription(s.Empty, "/r/end_of_recording", lambda end: ended.append(end), 1)
while not ended:
    rclpy.spin_once(node)
"""


def row(recording: Path) -> list[object]:
    from mr_slam_descriptors.ros.launch.euroc import plan

    with tempfile.TemporaryDirectory() as out:
        planned = plan({"recordings": f"r={recording}", "output": out, "mono": "true"})
        commands = [*(each.command for each in planned), [sys.executable, "-c", BYSTANDER]]
        server, robot, *_ = (each.wait() for each in list(map(Measured, commands)))
        seconds = json.loads(Path(out, "summary.json").read_text())["robots"]["r"]["duration_s"]
    figures = [n for used in (robot, server) for n in (100 * used.cpu_s / seconds, used.peak_mb)]
    return [recording.name, *(f"{figure:.0f}" for figure in (seconds, *figures))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", type=Path, metavar="RECORDING")
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ.setdefault("ROS_DOMAIN_ID", "19")
    headings = ["Recording", "s", "Robot, % of a core", "MB", "Server, % of a core", "MB"]
    print_table(headings, map(row, parser.parse_args().recordings))


if __name__ == "__main__":
    main()
