"""The statistics that summary.json holds. Its keys are the names of these records' fields."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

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
    live_ate_m: float | None  # of the poses that the robot itself had at the time


@dataclass(frozen=True)
class Summary:
    """The statistics of a whole fleet and its server."""

    maps: list[list[str]]  # for each map, the names of its trajectories
    joint_ate_m: list[float | None]  # for each map, under one alignment of all its trajectories
    joint_live_ate_m: list[float | None]
    robots: dict[str, RobotSummary]
    pairs: list[PairSummary]
    server_cpu_s: dict[str, float]


def summarise(
    server: Server,
    maps: Sequence[Map],
    truths: Mapping[str, Trajectory],
    live: Mapping[str, Trajectory] | None = None,
) -> Summary:
    """Gather a server's statistics, and score its maps against whatever ground truth there is.

    `live` holds each robot's live poses in the map that it was last told it is in.
    """
    scored = [with_truths(each.trajectories, truths) for each in maps]
    scored_live = with_truths(live or {}, truths)
    last_map_ids, pairs = server.ingest.last_map_ids, diagnose(server)
    robot_of_session = np.array([each.robot for each in server.mapper.session_ids], str)
    robots = {
        name: _summarise_robot(
            record,
            keyframes_by_session=server.mapper.atlas.sessions["keyframes"][
                robot_of_session == name
            ],
            loops=sum(pair.accepted for pair in pairs if name in pair.robots),
            error_m=_rounded_ate_m(each[name] for each in scored if name in each),
            live_error_m=_rounded_ate_m([scored_live[name]]) if name in scored_live else None,
        )
        for name, record in sorted(server.ingest.records().items())
    }
    return Summary(
        maps=[list(each.trajectories) for each in maps],
        joint_ate_m=[_rounded_ate_m(each.values()) for each in scored],
        joint_live_ate_m=[
            _rounded_ate_m(
                pair for name, pair in scored_live.items() if last_map_ids.get(name) == each.id
            )
            for each in maps
        ],
        robots=robots,
        pairs=pairs,
        server_cpu_s={stage: round(cpu_s, 3) for stage, cpu_s in server.cpu_s.items()},
    )


def _summarise_robot(
    record: RobotRecord,
    keyframes_by_session: np.ndarray,
    loops: int,
    error_m: float | None,
    live_error_m: float | None,
) -> RobotSummary:
    statistics = record.statistics
    cpu_ms = dict(zip(ROBOT_STAGES, statistics.cpu_ms, strict=True))
    sizes = {content: record.uplink_bits[content] // 8 for content in _CONTENTS}
    return RobotSummary(
        frames=statistics.frames,
        keyframes=int(keyframes_by_session.sum()),
        lost_messages=record.lost_messages,
        sessions=len(keyframes_by_session),
        loops=loops,
        duration_s=round(statistics.duration_s, 3),
        uplink_bytes=record.uplink_bytes,
        uplink_bytes_by_content={"headers": record.uplink_bytes - sum(sizes.values()), **sizes},
        downlink_bytes=record.downlink_bytes,
        odometry_cpu_ms=round(cpu_ms["odometry"], 3),
        cpu_s={stage: round(ms * statistics.frames / 1e3, 3) for stage, ms in cpu_ms.items()},
        faults=dict.fromkeys(map(str, Fault), 0) | dict(statistics.faults),
        ate_m=error_m,
        live_ate_m=live_error_m,
    )


def _rounded_ate_m(pairs: Iterable[Pair]) -> float | None:
    error_m = ate_m(list(pairs))
    return None if error_m is None else round(error_m, 4)
