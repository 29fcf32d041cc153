"""Prints the tables and notes with which `mr-slam run` and the server node finish."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.results.diagnosis import PairSummary
from mr_slam_descriptors.results.output import REPORT
from mr_slam_descriptors.results.summary import Summary

_HEADINGS = ("Frames", "Keyframes", "Loops", "Up B/s", "Down B/s", "ms/frame")
_STAGES = ("Candidates", "Matched", "Verified", "Accepted", "Withdrawn")
_MAX_PAIRS = 15  # every pair of five robots; a longer table would push the rest off the screen
_START_ADVICE = (
    "Odometry starts once it sees corners while it rests or accelerates. `mr-slam check` on its "
    "recording looks for the usual mistakes"
)


def require_a_map(summary: Summary) -> None:
    """Raise an InputError if no robot got as far as making a keyframe."""
    if not summary.maps:
        raise InputError(f"no robot made a keyframe: {', '.join(summary.robots)}")


def print_summary(summary: Summary, folder: Path) -> None:
    """Print the robots' statistics, their loops, the maps, and where the results are."""
    (subject, *headings), *rows = robot_rows(summary)
    table = _table(subject, headings)
    for row in rows:
        table.add_row(*row)
    Console().print(table)
    _print_pairs(summary)
    _print_contents(summary)
    print(*map_lines(summary), *trouble_lines(summary), sep="\n")
    print(f"Results are in {folder}; open {folder / REPORT}")


def robot_rows(summary: Summary) -> list[list[str]]:
    """Return the cells of the robots' table: a row of headings, and then a row for each robot."""
    headings = ["Robot", *_HEADINGS]
    has_ground_truth = any(robot.ate_m is not None for robot in summary.robots.values())
    if has_ground_truth:
        headings += ["ATE m", "Live m"]
    rows = [headings]
    for name, robot in summary.robots.items():
        counts = (robot.frames, robot.keyframes, robot.loops)
        totals = (robot.uplink_bytes, robot.downlink_bytes)
        rates = (f"{total / robot.duration_s:.0f}" if robot.duration_s else "-" for total in totals)
        row = [name, *map(str, counts), *rates, f"{robot.odometry_cpu_ms:.2f}"]
        if has_ground_truth:
            row += [
                "-" if each is None else f"{each:.3f}" for each in (robot.ate_m, robot.live_ate_m)
            ]
        rows.append(row)
    return rows


def map_lines(summary: Summary) -> Iterator[str]:
    """Yield a line for each map, which names its trajectories and gives its joint ATE."""
    maps = zip(summary.maps, summary.joint_ate_m, summary.joint_live_ate_m, strict=True)
    for number, (names, error_m, live_error_m) in enumerate(maps, start=1):
        live = "" if live_error_m is None else f", live {live_error_m:.3f} m"
        score = "" if error_m is None else f" (joint ATE {error_m:.3f} m{live})"
        yield f"Map {number}: {', '.join(names)}{score}"


def trouble_lines(summary: Summary) -> Iterator[str]:
    """Yield a line for each robot that had faults, and for each that is in no map."""
    for name, robot in summary.robots.items():
        counts = robot.faults | {"lost_messages": robot.lost_messages}
        if faults := [f"{kind.replace('_', ' ')}: {n}" for kind, n in counts.items() if n]:
            yield f"{name} had {', '.join(faults)}"
        if not robot.keyframes:
            yield f"{name} is in no map. {_START_ADVICE}"


def _print_pairs(summary: Summary) -> None:
    """Print how far the loops between each two robots got.

    A large fleet has too many pairs, so those that came nearest to merging two maps are shown.
    """
    map_numbers = {name: number for number, names in enumerate(summary.maps) for name in names}

    def nearness_to_a_merge(pair: PairSummary) -> tuple[bool, int]:
        one, other = pair.robots
        in_different_maps = map_numbers.get(one) != map_numbers.get(other)
        return in_different_maps, pair.candidates

    pairs, table = summary.pairs, _table("Loops between", _STAGES)
    if len(pairs) > _MAX_PAIRS:
        pairs = sorted(pairs, key=nearness_to_a_merge)[::-1]
        table.caption = f"{len(pairs) - _MAX_PAIRS} more pairs are in summary.json"
    for (one, other), *counts in map(astuple, pairs[:_MAX_PAIRS]):
        table.add_row(f"{one} and {'itself' if other == one else other}", *map(str, counts))
    Console().print(table)


def _print_contents(summary: Summary) -> None:
    """Print the mean size of a keyframe, and what its bytes are spent on."""
    robots = summary.robots.values()
    sizes = sum((Counter(robot.uplink_bytes_by_content) for robot in robots), Counter[str]())
    if keyframes := sum(robot.keyframes for robot in robots):
        parts = (f"{n / keyframes:.0f} {kind.replace('_', ' ')}" for kind, n in sizes.most_common())
        print(f"A keyframe takes {sizes.total() / keyframes:.0f} bytes: {', '.join(parts)}")


def _table(subject: str, headings: Sequence[str]) -> Table:
    columns = (Column(heading, justify="right") for heading in headings)
    first = Column(subject, overflow="fold")
    return Table(first, *columns, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
