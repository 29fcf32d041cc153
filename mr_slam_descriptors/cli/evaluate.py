"""The command `mr-slam evaluate`."""

import json
from argparse import Namespace

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.protocol.records import check_name
from mr_slam_descriptors.recordings.names import name_recordings
from mr_slam_descriptors.recordings.stamped import read_trajectory
from mr_slam_descriptors.recordings.truth import TRUTH_TABLE, read_truths
from mr_slam_descriptors.results.error import ate_m, with_truths
from mr_slam_descriptors.results.naming import robot_of, trajectory_file
from mr_slam_descriptors.results.output import SUMMARY


def evaluate(arguments: Namespace) -> None:
    """Print the ATE of finished results: jointly for each map, and for each trajectory alone."""
    folder, sources = arguments.results, name_recordings(arguments.truths)
    with as_input_error(folder / SUMMARY, ValueError, LookupError, TypeError):
        maps = [list(names) for names in json.loads((folder / SUMMARY).read_text())["maps"]]
        known = {check_name(robot_of(name)) for names in maps for name in names}
    truths = read_truths(sources)
    for name, path in sources.items():
        if name not in truths:
            raise InputError(f"{path}: expected a TUM file, or an ASL folder with {TRUTH_TABLE}")
        if name not in known:
            robots = ", ".join(sorted(known))
            raise InputError(f"{path}: no robot is named {name}; give NAME=PATH, of {robots}")
    scored = [
        with_truths(
            {name: read_trajectory(folder / trajectory_file(name)) for name in names}, truths
        )
        for names in maps
    ]
    alone = {name: ate_m([pair]) for each in scored for name, pair in each.items()}
    joint = [ate_m(list(each.values())) for each in scored]
    if all(error_m is None for error_m in joint):
        raise InputError(f"{folder}: no pose lies within the stamps of its ground truth")
    if arguments.json:
        print(json.dumps({"maps": maps, "joint_ate_m": joint, "ate_m": alone}, indent=2))
        return
    for number, (each, error_m) in enumerate(zip(scored, joint, strict=True), start=1):
        print(f"Map {number}: joint ATE {_metres(error_m)}")
        for name in each:
            print(f"  {name}: ATE {_metres(alone[name])}")


def _metres(error_m: float | None) -> str:
    return "unknown" if error_m is None else f"{error_m:.4f} m"
