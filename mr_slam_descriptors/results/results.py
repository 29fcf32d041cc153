"""Writes the server's maps, the report and the summary into the output folder."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from mr_slam_descriptors.numerics.geometry import Trajectory
from mr_slam_descriptors.results import exports, naming
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.results.output import REPORT, SUMMARY, replace_results
from mr_slam_descriptors.results.report import report
from mr_slam_descriptors.results.summary import Summary, summarise
from mr_slam_descriptors.results.tum import tum_text
from mr_slam_descriptors.server.server import Server


def write_results(
    folder: Path,
    server: Server,
    truths: Mapping[str, Trajectory] | None = None,
    live: Mapping[str, Trajectory] | None = None,
) -> Summary:
    """Write the trajectories, landmarks, pose graphs, report and summary of a server's maps.

    `truths` holds ground truth by robot. It is used only to score the trajectories, and the
    poses that the robots had at the time, which `live` holds by robot.
    """
    truths = truths or {}
    maps = read_maps(server)
    summary = summarise(server, maps, truths, live)
    files = {}
    for number, each in enumerate(maps, start=1):
        files[naming.landmark_file(number)] = exports.ply(each.landmarks)
        files[naming.pose_graph_file(number)] = exports.g2o(each.poses, each.edges)
        for name, trajectory in each.trajectories.items():
            files[naming.trajectory_file(name)] = tum_text(trajectory).encode()
    traffic = {name: record.traffic for name, record in server.ingest.records().items()}
    files[REPORT] = report(summary, maps, traffic, truths).encode()
    files[SUMMARY] = (json.dumps(asdict(summary), indent=2) + "\n").encode()
    replace_results(Path(folder), files)
    return summary
