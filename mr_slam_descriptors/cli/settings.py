"""The settings of a command: its options, over its --config file."""

from argparse import Namespace
from dataclasses import fields

from mr_slam_descriptors.recordings.documents import read_options
from mr_slam_descriptors.settings import PER_ROBOT, Settings, joined_values


def given_settings(arguments: Namespace) -> Settings:
    known, options = [setting.name for setting in fields(Settings)], vars(arguments)
    from_file = read_options(arguments.config, known) if arguments.config else {}
    repeated = {name: joined_values(name, options[name]) for name in PER_ROBOT if name in options}
    return Settings.parse(from_file | options | repeated)


def settings_among_options(arguments: Namespace) -> list[str]:
    """Name the settings on the command line. Unlike a shared file's, each must have an effect."""
    return [setting.name for setting in fields(Settings) if setting.name in arguments]
