"""Counts how far the loops between each two robots got, which shows why maps did not merge."""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations_with_replacement

from mr_slam_descriptors.server.server import Server


@dataclass(frozen=True)
class PairSummary:
    """How many loops between two robots reached each stage of loop closing."""

    robots: tuple[str, str]
    candidates: int  # pairs of keyframes that descriptors voted for
    matched: int  # of those, with several matches that roughly agree on a pose
    verified: int  # of those, with many landmarks that fit it closely
    accepted: int  # of those, in the final map
    withdrawn: int  # of the verified, in a consistent cluster that other loops contradict


def diagnose(server: Server) -> list[PairSummary]:
    """Return the loop counts for every two robots, and for each robot with itself."""
    pairs = combinations_with_replacement(sorted(server.robots), 2)
    counts = {pair: Counter[str]() for pair in pairs}

    def counts_between(session_a: int, session_b: int) -> Counter[str]:
        one, other = sorted(server.sessions[index].robot for index in (session_a, session_b))
        return counts[one, other]

    for sessions, stages in server.closer.counts.items():
        counts_between(*sessions).update(stages)
    loops, atlas = server.closer.loops, server.atlas
    for stage, rows in (("accepted", atlas.accepted), ("withdrawn", atlas.withdrawn)):
        for a, b in zip(loops.a[rows, 0].tolist(), loops.b[rows, 0].tolist(), strict=True):
            counts_between(a, b)[stage] += 1
    return [
        PairSummary(
            robots=pair,
            candidates=count["candidates"],
            matched=count["matched"],
            verified=count["verified"],
            accepted=count["accepted"],
            withdrawn=count["withdrawn"],
        )
        for pair, count in counts.items()
    ]
