"""Reads ground truth, which serves only for scoring."""

from collections.abc import Mapping
from itertools import combinations
from pathlib import Path

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.numerics.geometry import Trajectory
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.recordings.clock import split_at_clock_steps
from mr_slam_descriptors.recordings.rig_files import asl_root
from mr_slam_descriptors.recordings.stamped import (
    MAX_POSE_PERIOD_S,
    NumberRows,
    read_pose_table,
    read_tum,
    trajectory,
)

TRUTH_TABLE = "state_groundtruth_estimate0/data.csv"
_TUM_VI_TRUTH_TABLE = "mocap0/data.csv"


def read_truths(sources: Mapping[str, Path]) -> dict[str, Trajectory]:
    """Read the ground truth of each source that has one: an ASL folder, its table or a TUM file."""
    truths = {}
    for name, path in sources.items():
        tables = [asl_root(path) / table for table in (TRUTH_TABLE, _TUM_VI_TRUTH_TABLE)]
        if path.suffix.lower() == ".csv":
            tables = [path]
        if table := next(filter(Path.is_file, tables), None):
            truths[name] = _unambiguous(table, read_pose_table(table))
        elif path.suffix.lower() in (".tum", ".txt"):
            truths[name] = _unambiguous(path, read_tum(path, MAX_POSE_PERIOD_S))
    return truths


def _unambiguous(path: Path, rows: NumberRows) -> Trajectory:
    """Build a trajectory without the spans of time that a step of the clock made occur twice."""
    for one, other in combinations(split_at_clock_steps(rows, path, Faults()), 2):
        start_ns, end_ns = max(one[0][0], other[0][0]), min(one[-1][0], other[-1][0])
        rows = [row for row in rows if not start_ns <= row[0] <= end_ns]
    if not rows:
        raise InputError(f"{path}: its clock steps back, so that every stamp names two poses")
    return trajectory(path, rows)
