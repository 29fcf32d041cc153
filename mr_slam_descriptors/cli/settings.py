"""Gathers a command's settings from its options and its --config file."""

from argparse import Namespace
from dataclasses import fields

from mr_slam_descriptors.recordings.documents import read_options
from mr_slam_descriptors.settings import PER_ROBOT, Settings, joined_values


def given_settings(arguments: Namespace) -> Settings:
    """Return the settings. An option on the command line overrides the --config file."""
    known, options = [setting.name for setting in fields(Settings)], vars(arguments)
    from_file = read_options(arguments.config, known) if arguments.config else {}
    repeated = {name: joined_values(name, options[name]) for name in PER_ROBOT if name in options}
    return Settings.parse(from_file | options | repeated)


def settings_among_options(arguments: Namespace) -> list[str]:
    """Name the settings that are on the command line.

    Each of these must have an effect, unlike those of a --config file, which commands may share.
    """
    return [setting.name for setting in fields(Settings) if setting.name in arguments]
