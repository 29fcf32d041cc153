"""Counts how far the loops between each two robots got, which shows why maps did not merge."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from mr_slam_descriptors.server.loops.loop_counts import Stage
from mr_slam_descriptors.server.server import Server


@dataclass(frozen=True)
class PairSummary:
    """How many loops between two robots reached each stage of loop closing."""

    robots: tuple[str, str]
    candidates: int  # keyframes that descriptors voted for, or that tracking came upon
    matched: int  # of those, with several matches that roughly agree on a pose
    verified: int  # of those, with many landmarks that fit it closely
    accepted: int  # of those, in the final map
    withdrawn: int  # of the verified, confirmed by the evidence but contradicted by the map


def diagnose(server: Server) -> list[PairSummary]:
    """Return the loop counts for every two robots, and for each robot with itself."""
    robots = [each.robot for each in server.mapper.session_ids]
    pairs = combinations_with_replacement(sorted({*server.ingest.robots.copy(), *robots}), 2)
    counts = {pair: np.zeros(len(Stage), int) for pair in pairs}
    for (a, b), own in server.mapper.counts.by_sessions.items():
        counts[min(robots[a], robots[b]), max(robots[a], robots[b])] += own
    return [PairSummary(pair, *each.tolist()) for pair, each in counts.items()]
