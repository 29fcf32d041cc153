"""The command `mr-slam check`."""

from argparse import Namespace
from pathlib import Path

from mr_slam_descriptors.checks.findings import Severity
from mr_slam_descriptors.checks.inspection import inspect
from mr_slam_descriptors.checks.refined_rig import refined_rig
from mr_slam_descriptors.checks.trial_run import TrialRun
from mr_slam_descriptors.cli.progress import progress_bar
from mr_slam_descriptors.cli.settings import given_settings, settings_among_options
from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.calibration import Calibration
from mr_slam_descriptors.recordings.calibration_writer import check_free, write_calibration
from mr_slam_descriptors.recordings.names import name_recordings
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.runtime.process import limit_library_threads


def check(arguments: Namespace) -> int:
    """Print the likely mistakes in a recording, and return status 1 if there are any."""
    limit_library_threads()
    ((name, path),) = name_recordings([arguments.recording]).items()
    settings = given_settings(arguments)
    recording = open_recording(path, settings.by_robot([name])[name])
    settings.check_used(settings_among_options(arguments), {name: recording.uses_given_calibration})
    trial = TrialRun(recording.calibration.rig)
    if arguments.write:
        check_free(arguments.write)
        if not trial.rig.has_imu:
            raise InputError("--write needs an IMU, so it does not go with --odometry")
    with progress_bar("Checking", recording.frame_count) as show:
        findings = list(inspect(recording, trial, show))
    for each in findings:
        print(f"{each.severity}: {each.fact}.\n  Fix: {each.fix}.")
    problems = sum(each.severity == Severity.PROBLEM for each in findings)
    print(f"{path}: {problems or 'no'} problem(s) found in {recording.frame_count} frames")
    if arguments.write:
        _write_refined(arguments.write, recording.calibration, trial)
    return 1 if problems else 0


def _write_refined(directory: Path, calibration: Calibration, trial: TrialRun) -> None:
    if not (found := trial.odometry.calibration.settled):
        raise InputError(
            f"{directory}: nothing was written, as the odometry never ran for long; fix the "
            "problems above, and record half a minute in which the rig moves about each axis"
        )
    write_calibration(directory, refined_rig(trial.rig, found), calibration.further_entries)
    print(f"The refined calibration is in {directory}; give it with --calibration")
