"""`mr-slam place`: runs a command, once it is known that it can finish."""

from argparse import Namespace
from pathlib import Path

from mr_slam_descriptors.cli.parser import given_options
from mr_slam_descriptors.cli.preconditions import check_calibration_used, check_out, require_extra
from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.runtime.process import load

_EXTRA = ("flwr", "onnx", "onnxscript", "safetensors", "torch", "transformers")


def with_extra(arguments: Namespace) -> int:
    _check_effect(arguments)
    require_extra("place", _EXTRA)
    if "out" in arguments:
        check_out(arguments.out, arguments.overwrite)
    return getattr(load(f"cli.{arguments.module}"), arguments.command)(arguments)


def _check_effect(arguments: Namespace) -> None:
    """Refuse an option that the rest of the command makes pointless."""
    if "calibration" in arguments:
        sources = arguments.reference, getattr(arguments, "queries", "")
        recordings = [source.partition(".tum=")[2] for source in sources]
        paths = [Path(each).expanduser() for each in recordings if each]
        check_calibration_used(arguments.calibration, paths)
    if arguments.command == "evaluate" and arguments.codes:
        for flag in sorted({"--reference-crops", "--query-crops"} & given_options(arguments)):
            raise InputError(f"{flag} would have no effect, as --codes takes whole images")
    if arguments.command == "federate":
        counts = {"--sites": arguments.sites, "--augmentation": len(arguments.augmentation)}
        for flag, count in counts.items():
            if count > arguments.clients:
                raise InputError(
                    f"{flag} gives {count}, but {arguments.clients} client(s) cannot use them all"
                )
