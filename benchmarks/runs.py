"""Runs `mr-slam run` in a process of its own, and reads its summary."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

MR_SLAM = (sys.executable, "-m", "mr_slam_descriptors")


def run(arguments: Sequence[str], out: Path) -> dict[str, Any]:
    subprocess.run([*MR_SLAM, "run", *arguments, "--out", out], check=True, stdout=sys.stderr)
    return json.loads((out / "summary.json").read_text())


def total(summary: dict[str, Any], field: str) -> float:
    """Return the sum of one field of the summary over all robots."""
    return sum(robot[field] for robot in summary["robots"].values())
