"""Writes what the server holds: a trajectory per robot and map, and summary.json."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import blaming
from mr_slam_descriptors.evaluation.diagnosis import PairSummary, diagnose
from mr_slam_descriptors.evaluation.error import ate_m
from mr_slam_descriptors.evaluation.output import SUMMARY, tum_line
from mr_slam_descriptors.geometry import Trajectory
from mr_slam_descriptors.server.server import Member, Server


@dataclass(frozen=True)
class RobotSummary:
    frames: int
    keyframes: int
    lost_messages: int
    sessions: int
    loops: int
    duration_s: float
    uplink_bytes: int
    uplink_bytes_by_content: dict[str, int]
    downlink_bytes: int
    odometry_cpu_ms: float
    ate_m: float | None


@dataclass(frozen=True)
class Summary:
    maps: list[list[str]]
    joint_ate_m: list[float | None]  # per map
    robots: dict[str, RobotSummary]
    pairs: list[PairSummary]


@dataclass(frozen=True)
class _Part:
    """A robot's keyframes in one map."""

    name: str
    robot: str
    map_id: int
    trajectory: Trajectory


def adjust_and_write(folder: Path, server: Server, truths: Mapping[str, Trajectory]) -> Summary:
    """The pose graph's results go first, so that being killed meanwhile loses nothing."""
    write_results(folder, server, truths)
    server.adjust()
    return write_results(folder, server, truths)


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
    pairs = diagnose(server)
    robots = {
        name: RobotSummary(
            frames=member.tally.frames,
            keyframes=sum(len(session.places) for session in member.sessions.values()),
            lost_messages=member.lost_messages,
            sessions=sum(bool(session.places) for session in member.sessions.values()),
            loops=sum(pair.accepted for pair in pairs if name in pair.robots),
            duration_s=round(member.tally.duration_s, 3),
            uplink_bytes=member.uplink_bytes,
            uplink_bytes_by_content=_by_content(member),
            downlink_bytes=member.downlink_bytes,
            odometry_cpu_ms=round(member.tally.odometry_cpu_ms, 3),
            ate_m=error_m([part for part in parts if part.name == name]),
        )
        for name, member in sorted(server.members.items())
    }
    names = [[part.name for part in members] for members in maps.values()]
    return Summary(names, [error_m(members) for members in maps.values()], robots, pairs)


def _by_content(member: Member) -> dict[str, int]:
    contents = ("poses", "imu", "followed_tracks", "new_tracks", "descriptors", "resends")
    sizes = {content: member.uplink_bits[content] // 8 for content in contents}
    return {"headers": member.uplink_bytes - sum(sizes.values()), **sizes}
