"""Simulated robots that patrol a square grid of aisles, 10 m apart, at the level of tracks."""

from collections.abc import Iterator
from dataclasses import dataclass

from mr_slam_descriptors.numerics.geometry import Trajectory
from mr_slam_descriptors.protocol.codec import encode
from mr_slam_descriptors.protocol.records import Statistics, Uplink
from mr_slam_descriptors.results.error import ate_m
from mr_slam_descriptors.results.maps import Map
from mr_slam_descriptors.simulation.motion import Patrol
from mr_slam_descriptors.simulation.tracks import PERIOD_S, Scenery, TrackSimulation

_SCORED_POSES = 5000  # of one robot, so that scoring takes little memory


@dataclass(frozen=True)
class Patrols:
    robots: int
    seconds: float
    aisles: int = 6  # in each direction
    seed: int = 0

    def rounds(self) -> Iterator[list[tuple[str, bytes]]]:
        """Yield one message of every robot for each keyframe period."""
        scenery, count = Scenery.warehouse(self.aisles, self.seed), round(self.seconds / PERIOD_S)
        flights = [
            TrackSimulation(scenery, self._patrol(robot), count, self._seed(robot)).keyframes()
            for robot in range(self.robots)
        ]
        for sequence, keyframes in enumerate(zip(*flights, strict=True)):
            statistics = Statistics(sequence, PERIOD_S * sequence)
            messages = (
                Uplink(f"r{robot}", 0, 0, 0, statistics, each, sequence)
                for robot, each in enumerate(keyframes)
            )
            yield [(message.robot, encode(message)) for message in messages]

    def joint_error_m(self, maps: list[Map]) -> float | None:
        """Return the joint ATE of the largest map."""
        pairs = []
        for name, path in max(maps, key=lambda each: len(each.poses)).trajectories.items():
            step = len(path.poses) // _SCORED_POSES + 1
            stamps_ns = path.stamps_ns[::step]
            truth = self._patrol(int(name[1:])).T_world_imu(1e-9 * (stamps_ns - stamps_ns[0]))
            pairs.append((Trajectory(stamps_ns, path.poses[::step]), Trajectory(stamps_ns, truth)))
        return ate_m(pairs)

    def _seed(self, robot: int) -> int:
        return 1000 * self.seed + robot

    def _patrol(self, robot: int) -> Patrol:
        return Patrol(self._seed(robot), self.aisles, self.seconds)
