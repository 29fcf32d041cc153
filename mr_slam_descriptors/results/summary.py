"""The statistics that summary.json holds. Its keys are the names of these records' fields."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from mr_slam_descriptors.numerics.geometry import Trajectory
from mr_slam_descriptors.protocol.faults import Fault
from mr_slam_descriptors.protocol.records import ROBOT_STAGES
from mr_slam_descriptors.results.diagnosis import PairSummary, diagnose
from mr_slam_descriptors.results.error import Pair, ate_m, with_truths
from mr_slam_descriptors.results.maps import Map
from mr_slam_descriptors.server.ingest.robot_record import RobotRecord
from mr_slam_descriptors.server.server import Server

# What the uplink's bytes are spent on. Whatever is left over counts as headers.
_CONTENTS = (
    "poses",
    "imu",
    "followed_tracks",
    "new_tracks",
    "descriptors",
    "place_codes",
    "resends",
)


@dataclass(frozen=True)
class RobotSummary:
    """One robot's statistics, over all of its sessions."""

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
    cpu_s: dict[str, float]
    faults: dict[str, int]
    ate_m: float | None


@dataclass(frozen=True)
class Summary:
    """The statistics of a whole fleet and its server."""

    maps: list[list[str]]  # for each map, the names of its trajectories
    joint_ate_m: list[float | None]  # for each map, under one alignment of all its trajectories
    robots: dict[str, RobotSummary]
    pairs: list[PairSummary]
    server_cpu_s: dict[str, float]


def summarise(server: Server, maps: Sequence[Map], truths: Mapping[str, Trajectory]) -> Summary:
    """Gather a server's statistics, and score its maps against whatever ground truth there is."""
    scored = [with_truths(each.trajectories, truths) for each in maps]
    pairs = diagnose(server)
    robots = {
        name: _summarise_robot(
            record,
            loops=sum(pair.accepted for pair in pairs if name in pair.robots),
            error_m=_rounded_ate_m(each[name] for each in scored if name in each),
        )
        for name, record in sorted(server.robots.items())
    }
    return Summary(
        maps=[list(each.trajectories) for each in maps],
        joint_ate_m=[_rounded_ate_m(each.values()) for each in scored],
        robots=robots,
        pairs=pairs,
        server_cpu_s={stage: round(cpu_s, 3) for stage, cpu_s in server.stages.cpu_s.items()},
    )


def _summarise_robot(record: RobotRecord, loops: int, error_m: float | None) -> RobotSummary:
    statistics = record.statistics
    cpu_ms = dict(zip(ROBOT_STAGES, statistics.cpu_ms, strict=True))
    sizes = {content: record.uplink_bits[content] // 8 for content in _CONTENTS}
    return RobotSummary(
        frames=statistics.frames,
        keyframes=sum(len(session.keyframes) for session in record.sessions.values()),
        lost_messages=record.lost_messages,
        sessions=sum(1 for session in record.sessions.values() if session.keyframes),
        loops=loops,
        duration_s=round(statistics.duration_s, 3),
        uplink_bytes=record.uplink_bytes,
        uplink_bytes_by_content={"headers": record.uplink_bytes - sum(sizes.values()), **sizes},
        downlink_bytes=record.downlink_bytes,
        odometry_cpu_ms=round(cpu_ms["odometry"], 3),
        cpu_s={stage: round(ms * statistics.frames / 1e3, 3) for stage, ms in cpu_ms.items()},
        faults=dict(zip(Fault, statistics.faults, strict=True)),
        ate_m=error_m,
    )


def _rounded_ate_m(pairs: Iterable[Pair]) -> float | None:
    error_m = ate_m(list(pairs))
    return None if error_m is None else round(error_m, 4)
