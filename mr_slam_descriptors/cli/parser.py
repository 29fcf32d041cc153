"""An argument parser that refuses an option which is given twice with different values."""

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from typing import Any

_GIVEN = "given_options"


class Parser(ArgumentParser):
    """A parser whose options store one value only. Its subcommands' parsers are of this class."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register("action", None, _StoreOnce)


def flag_of(setting: str) -> str:
    """Return the option for a setting: `--max-tracks` for `max_tracks`."""
    return "--" + setting.replace("_", "-")


def given_options(arguments: Namespace) -> set[str]:
    """Return the flags of the single-valued options that are on the command line."""
    return getattr(arguments, _GIVEN, set())


class _StoreOnce(Action):
    """Stores an option's value, and refuses a second one that differs from it."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, flag: str | None = None
    ) -> None:
        given = given_options(namespace)
        earlier = getattr(namespace, self.dest, None)
        if flag in given and earlier != values:
            raise ArgumentError(self, f"given twice, as {earlier} and {values}; it takes one value")
        setattr(namespace, _GIVEN, given | set(self.option_strings))
        setattr(namespace, self.dest, values)
