"""Writes what the server holds: a trajectory per robot and map, and summary.json."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import blaming
from mr_slam_descriptors.evaluation.error import ate_m
from mr_slam_descriptors.evaluation.output import SUMMARY, tum_line
from mr_slam_descriptors.geometry import Trajectory
from mr_slam_descriptors.server.server import Server


@dataclass(frozen=True)
class RobotSummary:
    frames: int
    keyframes: int
    lost_messages: int
    sessions: int
    loops: int
    duration_s: float
    uplink_bytes: int
    downlink_bytes: int
    odometry_cpu_ms: float
    ate_m: float | None


@dataclass(frozen=True)
class Summary:
    maps: list[list[str]]
    joint_ate_m: list[float | None]  # per map
    robots: dict[str, RobotSummary]


@dataclass(frozen=True)
class _Part:
    """A robot's keyframes in one map."""

    name: str
    robot: str
    map_id: int
    trajectory: Trajectory


def write_results(folder: Path, server: Server, truths: Mapping[str, Trajectory]) -> Summary:
    parts = [part for robot in sorted(server.members) for part in _parts(server, robot)]
    summary = _summarise(server, parts, truths)
    with blaming(folder):
        for part in parts:
            lines = map(tum_line, part.trajectory.stamps_ns.tolist(), part.trajectory.poses)
            (folder / f"{part.name}.tum").write_text("".join(lines))
        (folder / SUMMARY).write_text(json.dumps(asdict(summary), indent=2) + "\n")
    return summary


def _parts(server: Server, robot: str) -> list[_Part]:
    by_map = defaultdict(list)
    for session in server.members[robot].sessions.values():
        if session.places:
            by_map[server.map_id(session)].append(server.trajectory(session))
    parts = []
    for number, (map_id, pieces) in enumerate(by_map.items(), start=1):
        stamps_ns = np.concatenate([piece.stamps_ns for piece in pieces])
        stamps_ns, order = np.unique(stamps_ns, return_index=True)
        trajectory = Trajectory(stamps_ns, np.concatenate([piece.poses for piece in pieces])[order])
        parts.append(
            _Part(robot if number == 1 else f"{robot}.{number}", robot, map_id, trajectory)
        )
    return parts


def _summarise(server: Server, parts: list[_Part], truths: Mapping[str, Trajectory]) -> Summary:
    def error_m(chosen: list[_Part]) -> float | None:
        error = ate_m([(p.trajectory, truths[p.robot]) for p in chosen if p.robot in truths])
        return None if error is None else round(error, 4)

    maps = defaultdict(list)
    for part in parts:
        maps[part.map_id].append(part)
    loops = Counter(
        robot
        for loop in server.atlas.loops
        for robot in {server.sessions[key.session].robot for key in (loop.a, loop.b)}
    )
    robots = {
        name: RobotSummary(
            frames=member.tally.frames,
            keyframes=sum(len(session.places) for session in member.sessions.values()),
            lost_messages=member.lost_messages,
            sessions=sum(bool(session.places) for session in member.sessions.values()),
            loops=loops[name],
            duration_s=round(member.tally.duration_s, 3),
            uplink_bytes=member.uplink_bytes,
            downlink_bytes=member.downlink_bytes,
            odometry_cpu_ms=round(member.tally.odometry_cpu_ms, 3),
            ate_m=error_m([part for part in parts if part.name == name]),
        )
        for name, member in sorted(server.members.items())
    }
    names = [[part.name for part in members] for members in maps.values()]
    return Summary(names, [error_m(members) for members in maps.values()], robots)
