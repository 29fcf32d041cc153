"""The numbered names of trajectories, maps and their files: `ada`, `ada.2`, `ada.3` and so on.

The first of a kind has no number. A robot's name holds no dot, so the number is never ambiguous.
"""

import re
from dataclasses import dataclass

ODOMETRY, LIVE = "odometry", "live"

_NUMBER = r"(\.\d+)?"
_TUM_FILE = re.compile(rf"(?P<robot>\w+)(\.(?P<kind>odometry|live))?{_NUMBER}\.tum")
_MAP_FILE = re.compile(rf"map{_NUMBER}\.(ply|g2o)")


@dataclass(frozen=True)
class TumFileName:
    """What the name of a TUM file in an output folder says about its contents."""

    robot: str
    kind: str | None  # ODOMETRY or LIVE if the robot writes it, and None for an optimised one


def numbered(stem: str, number: int) -> str:
    """Return `stem` for number 1, and `<stem>.<number>` for each later number."""
    return stem if number == 1 else f"{stem}.{number}"


def robot_of(trajectory_name: str) -> str:
    """Return the robot that a trajectory belongs to: `ada` for both `ada` and `ada.2`."""
    return trajectory_name.partition(".")[0]


def number_of(trajectory_name: str) -> int:
    """Return which of its robot's trajectories this is: 1 for `ada`, and 2 for `ada.2`."""
    return int(trajectory_name.partition(".")[2] or 1)


def trajectory_file(trajectory_name: str) -> str:
    """Return the name of the file that holds an optimised trajectory, such as `ada.2.tum`."""
    return f"{trajectory_name}.tum"


def pose_file(robot: str, kind: str, number: int) -> str:
    """Return the name of a file that a robot writes itself, such as `ada.odometry.2.tum`."""
    return numbered(f"{robot}.{kind}", number) + ".tum"


def landmark_file(map_number: int) -> str:
    """Return the name of the file that holds a map's landmarks, such as `map.2.ply`."""
    return numbered("map", map_number) + ".ply"


def pose_graph_file(map_number: int) -> str:
    """Return the name of the file that holds a map's pose graph, such as `map.2.g2o`."""
    return numbered("map", map_number) + ".g2o"


def parse_tum_file(file_name: str) -> TumFileName | None:
    """Parse the name of a TUM file. Return None for any other name."""
    if match := _TUM_FILE.fullmatch(file_name):
        return TumFileName(match["robot"], match["kind"])
    return None


def is_map_file(file_name: str) -> bool:
    """Return whether this is the name of some map's landmark file or pose-graph file."""
    return _MAP_FILE.fullmatch(file_name) is not None
