"""`mr-slam run` and `mr-slam demo`."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

from mr_slam_descriptors.cli.progress import progress_bar
from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.evaluation.output import claim_folder, output_folder
from mr_slam_descriptors.evaluation.results import adjust_and_write, write_results
from mr_slam_descriptors.evaluation.table import print_summary, require_a_map
from mr_slam_descriptors.offline import Replay, run_fleet
from mr_slam_descriptors.process import INTERRUPTED, limit_library_threads, stop_requests
from mr_slam_descriptors.recordings.asl import read_truths
from mr_slam_descriptors.recordings.documents import read_options
from mr_slam_descriptors.recordings.recording import name_recordings, open_recording
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.simulation import fleet


def run(arguments: Namespace) -> int:
    paths = name_recordings(arguments.recordings)
    return _map(paths, _settings(arguments), output_folder(arguments.out), arguments.overwrite)


def demo(arguments: Namespace) -> int:
    settings, folder = _settings(arguments), output_folder(arguments.out)
    with progress_bar("Rendering", fleet.FRAMES) as show:
        paths = fleet.write_fleet(folder, arguments.overwrite, arguments.seed, show)
    return _map(paths, settings, folder, arguments.overwrite)


def _settings(arguments: Namespace) -> Settings:
    known = [setting.name for setting in fields(Settings)]
    from_file = read_options(arguments.config, known) if arguments.config else {}
    return Settings.parse(from_file | vars(arguments))


def _map(paths: Mapping[str, Path], settings: Settings, folder: Path, overwrite: bool) -> int:
    limit_library_threads()
    recordings = {name: open_recording(path, settings) for name, path in paths.items()}
    robots = [Robot(name, each.calibration.rig, settings) for name, each in recordings.items()]
    truths = read_truths(paths)
    claim_folder(folder, paths, overwrite)
    with stop_requests() as stop:
        replays = [Replay(robot, recordings[robot.name], folder) for robot in robots]
        with progress_bar("Mapping", sum(each.frame_count for each in recordings.values())) as show:
            server = run_fleet(replays, stop, show)
        conclude = write_results if stop.is_set() else adjust_and_write
        summary = conclude(folder, server, truths)
    for replay in replays:
        if replay.failure:
            raise InputError(f"{replay.failure}; the results so far are in {folder}")
    print_summary(summary, folder)
    if stop.is_set():
        return INTERRUPTED
    require_a_map(summary)
    return 0
