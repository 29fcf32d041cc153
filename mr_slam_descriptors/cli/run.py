"""The commands `mr-slam run` and `mr-slam demo`."""

from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from mr_slam_descriptors.cli.parser import flag_of
from mr_slam_descriptors.cli.progress import progress_bar
from mr_slam_descriptors.cli.settings import given_settings, settings_among_options
from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.names import name_recordings
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.recordings.truth import read_truths
from mr_slam_descriptors.results.output import output_folder
from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.results.saving import OfflineRun
from mr_slam_descriptors.results.table import print_summary, require_a_map
from mr_slam_descriptors.results.tum import LiveFiles, RobotFiles
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.runtime.offline import Replay, robot_processes, run_fleet
from mr_slam_descriptors.runtime.process import INTERRUPTED, limit_library_threads, stop_requests
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.simulation import fleet


def run(arguments: Namespace) -> int:
    """Map the given recordings, starting from a saved map if there is one."""
    if not (arguments.recordings or arguments.map):
        raise InputError("give at least one RECORDING, or a saved map with --map")
    if not arguments.recordings and (unused := settings_among_options(arguments)):
        flags = ", ".join(map(flag_of, unused))
        raise InputError(f"{flags} would have no effect without a RECORDING")
    paths, folder = name_recordings(arguments.recordings), output_folder(arguments.out)
    return _map_recordings(paths, given_settings(arguments), folder, arguments, arguments.map)


def demo(arguments: Namespace) -> int:
    """Render the recordings of a simulated fleet, and map them."""
    settings, folder = given_settings(arguments), output_folder(arguments.out)
    limit_library_threads()
    with progress_bar("Rendering", fleet.FRAMES) as show:
        paths = fleet.write_fleet(folder, arguments.overwrite, arguments.seed, show)
    return _map_recordings(paths, settings, folder, arguments)


def _map_recordings(
    paths: Mapping[str, Path],
    settings: Settings,
    folder: Path,
    arguments: Namespace,
    saved_map: Path | None = None,
) -> int:
    """Run a robot on each recording, write and print the results, and return the exit status."""
    limit_library_threads()
    robot_settings = settings.by_robot(paths)
    recordings = {name: open_recording(path, robot_settings[name]) for name, path in paths.items()}
    calibrated = {name: each.uses_given_calibration for name, each in recordings.items()}
    settings.check_used(settings_among_options(arguments), calibrated)
    robots = [
        Robot(name, each.calibration.rig, robot_settings[name]) for name, each in recordings.items()
    ]
    truths = read_truths(paths)
    frames = sum(each.frame_count for each in recordings.values())
    inputs = [each.odometry for each in robot_settings.values()]
    with (
        OfflineRun(folder, paths, arguments.overwrite, saved_map, inputs) as output,
        stop_requests() as stop,
    ):
        server, live_files = output.server, LiveFiles(output.folder)
        replays = [
            Replay(robot, recordings[robot.name], RobotFiles(output.folder, robot.name))
            for robot in robots
        ]
        with robot_processes(replays) as links, progress_bar("Mapping", frames) as show:
            failure = run_fleet(links, server, stop, show)
        interrupted = stop.is_set()
        if interrupted or not paths:  # writing a saved map again must not move it
            server.save()
        else:
            server.adjust()
        summary = write_results(output.folder, server, truths, live_files.read(truths))
        if summary.maps and not (failure or interrupted):
            output.complete()
    if failure:
        raise InputError(f"{failure}; the results so far are in {output.folder}")
    print_summary(summary, output.folder)
    if stop.is_set():
        return INTERRUPTED
    require_a_map(summary)
    return 0
