"""The figures of a run, as summary.json holds them."""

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

_CONTENTS = ("poses", "imu", "followed_tracks", "new_tracks", "descriptors", "place_codes")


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
    cpu_s: dict[str, float]
    faults: dict[str, int]
    ate_m: float | None


@dataclass(frozen=True)
class Summary:
    maps: list[list[str]]
    joint_ate_m: list[float | None]  # per map
    robots: dict[str, RobotSummary]
    pairs: list[PairSummary]
    server_cpu_s: dict[str, float]


def summarise(server: Server, maps: Sequence[Map], truths: Mapping[str, Trajectory]) -> Summary:
    scored, pairs = [with_truths(each.trajectories, truths) for each in maps], diagnose(server)
    robots = {
        name: _robot(
            record,
            sum(pair.accepted for pair in pairs if name in pair.robots),
            _error_m(each[name] for each in scored if name in each),
        )
        for name, record in sorted(server.robots.items())
    }
    return Summary(
        [list(each.trajectories) for each in maps],
        [_error_m(each.values()) for each in scored],
        robots,
        pairs,
        {stage: round(cpu_s, 3) for stage, cpu_s in server.stages.cpu_s.items()},
    )


def _robot(record: RobotRecord, loops: int, error_m: float | None) -> RobotSummary:
    statistics = record.statistics
    cpu_ms = dict(zip(ROBOT_STAGES, statistics.cpu_ms, strict=True))
    sizes = {content: record.uplink_bits[content] // 8 for content in (*_CONTENTS, "resends")}
    return RobotSummary(
        frames=statistics.frames,
        keyframes=sum(len(session.keyframes) for session in record.sessions.values()),
        lost_messages=record.lost_messages,
        sessions=sum(bool(session.keyframes) for session in record.sessions.values()),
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


def _error_m(pairs: Iterable[Pair]) -> float | None:
    error_m = ate_m(list(pairs))
    return None if error_m is None else round(error_m, 4)
