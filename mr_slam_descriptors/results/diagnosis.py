"""How far the loops between each two robots got, which shows why maps did not merge."""

from collections import Counter
from dataclasses import dataclass, fields
from itertools import combinations_with_replacement

from mr_slam_descriptors.server.server import Server


@dataclass(frozen=True)
class PairSummary:
    robots: tuple[str, str]
    candidates: int  # pairs of keyframes that descriptors voted for
    matched: int  # of those, with several matches that roughly agree on a pose
    verified: int  # of those, with many landmarks that fit it closely
    accepted: int  # of those, in the final map
    withdrawn: int  # of the verified, in a convincing run, but at odds with the other loops


def diagnose(server: Server) -> list[PairSummary]:
    """For every two robots, and for each with itself."""
    pairs = combinations_with_replacement(sorted(server.robots), 2)
    counts = {pair: Counter[str]() for pair in pairs}

    def of(a: int, b: int) -> Counter[str]:
        one, other = sorted(server.sessions[session].robot for session in (a, b))
        return counts[one, other]

    for sessions, stages in server.closer.counts.items():
        of(*sessions).update(stages)
    loops, atlas = server.closer.loops, server.atlas
    for stage, rows in (("accepted", atlas.accepted), ("withdrawn", atlas.withdrawn)):
        for a, b in zip(loops.a[rows, 0].tolist(), loops.b[rows, 0].tolist(), strict=True):
            of(a, b)[stage] += 1
    names = [field.name for field in fields(PairSummary)[1:]]
    return [PairSummary(pair, *(each[name] for name in names)) for pair, each in counts.items()]
