"""Writes what the server holds into the output folder."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from mr_slam_descriptors.numerics.geometry import Trajectory
from mr_slam_descriptors.results import exports
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.results.output import (
    REPORT,
    SUMMARY,
    map_stem,
    replace_results,
    tum_text,
)
from mr_slam_descriptors.results.report import report
from mr_slam_descriptors.results.summary import Summary, summarise
from mr_slam_descriptors.server.server import Server


def write_results(
    folder: Path, server: Server, truths: Mapping[str, Trajectory] | None = None
) -> Summary:
    maps, truths, files = read_maps(server), truths or {}, {}
    summary = summarise(server, maps, truths)
    for number, each in enumerate(maps, start=1):
        files[f"{map_stem(number)}.ply"] = exports.ply(each.landmarks)
        files[f"{map_stem(number)}.g2o"] = exports.g2o(each.poses, each.edges)
        for name, path in each.trajectories.items():
            files[f"{name}.tum"] = tum_text(path).encode()
    traffic = {name: record.traffic for name, record in server.robots.items()}
    files[REPORT] = report(summary, maps, traffic, truths).encode()
    files[SUMMARY] = (json.dumps(asdict(summary), indent=2) + "\n").encode()
    replace_results(Path(folder), files)
    return summary
