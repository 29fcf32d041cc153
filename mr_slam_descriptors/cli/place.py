"""The entry to `mr-slam place`, which checks a command's options before it loads PyTorch."""

from argparse import Namespace

from mr_slam_descriptors.cli.parser import given_options
from mr_slam_descriptors.cli.preconditions import check_calibration_used, check_out, require_extra
from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.sources.naming import trajectory_and_recording
from mr_slam_descriptors.runtime.process import load

_EXTRA = ("flwr", "onnx", "onnxscript", "safetensors", "torch", "transformers")


def with_extra(arguments: Namespace) -> int:
    """Check the options and that the extra `place` is installed, and then run the command."""
    _check_effect(arguments)
    require_extra("place", _EXTRA)
    if "out" in arguments:
        check_out(arguments.out, arguments.overwrite)
    return getattr(load(f"cli.{arguments.module}"), arguments.command)(arguments)


def _check_effect(arguments: Namespace) -> None:
    """Refuse an option that the rest of the command makes pointless."""
    if "calibration" in arguments:
        sources = arguments.reference, getattr(arguments, "queries", "")
        path_pairs = filter(None, map(trajectory_and_recording, sources))
        check_calibration_used(arguments.calibration, [recording for _, recording in path_pairs])
    if arguments.command == "evaluate" and arguments.codes:
        for flag in ("--query-crops", "--reference-crops"):
            if flag in given_options(arguments):
                raise InputError(f"{flag} would have no effect, as --codes takes whole images")
    if arguments.command == "federate":
        counts = {"--sites": arguments.sites, "--augmentation": len(arguments.augmentation)}
        for flag, count in counts.items():
            if count > arguments.clients:
                raise InputError(
                    f"{flag} gives {count}, but {arguments.clients} client(s) cannot use them all"
                )
