"""The command `mr-slam check`."""

from argparse import Namespace

from mr_slam_descriptors.checks.inspection import inspect
from mr_slam_descriptors.cli.progress import progress_bar
from mr_slam_descriptors.cli.settings import given_settings, settings_among_options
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
    with progress_bar("Checking", recording.frame_count) as show:
        findings = list(inspect(recording, show))
    for each in findings:
        print(f"{'Problem' if each.mistake else 'Not checked'}: {each.fact}.\n  Fix: {each.fix}.")
    mistakes = sum(1 for each in findings if each.mistake)
    print(f"{path}: {mistakes or 'no'} problem(s) found in {recording.frame_count} frames")
    return 1 if mistakes else 0
